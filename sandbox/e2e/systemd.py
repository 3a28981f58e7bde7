"""A stand-in for systemd. As the first process of a container, it runs a command and notes any request to reboot.

It is passed to `python3 -c`, so it imports nothing of the project.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main(command: list[str]) -> int | str:
    if os.getpid() != 1:
        return "This is not the first process of a PID namespace, so the command is not run."
    print(os.readlink("/proc/self/ns/pid"), flush=True)
    Path("/proc/self/comm").write_text("systemd")
    signal.signal(signal.SIGRTMIN + 5, lambda *_: print("The stand-in was told to reboot.", flush=True))
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
