"""A stand-in for systemd. As the first process of a container, it runs a command and notes any request to reboot.

It is passed to `python3 -c`, so it imports nothing of the project.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

_REBOOT = signal.SIGRTMIN + 5


def main(command: list[str]) -> int | str:
    if os.getpid() != 1:
        return "This is not the first process of a PID namespace, so the command is not run."
    print(os.readlink("/proc/self/ns/pid"), flush=True)
    Path("/proc/self/comm").write_text("systemd")
    # The two share one log, so the signal waits until the command has ended. The kernel keeps one that is blocked.
    signal.pthread_sigmask(signal.SIG_BLOCK, {_REBOOT})
    status = subprocess.run(command, check=False).returncode
    if _REBOOT in signal.sigpending():
        print("The stand-in was told to reboot.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
