"""What the plugin's own config file asks for, as far as the pod and the count depend on it."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import yaml

from accelpool.api.spec import TimeSlicing
from accelpool.api.text import quote
from accelpool.vendors.nvidia.counting import GPU

MPS = "MPS needs a second daemon, which accelpool does not run: use NVIDIA's chart, and plugin.mode External"
_DECIDE_SHARING = ("flags", "migStrategy", "resources", "sharing", "mps", "timeSlicing", "renameByDefault")
_KEYS = {key.lower(): key for key in _DECIDE_SHARING}


@dataclass(frozen=True)
class Config:
    flaw: str = ""
    env: dict[str, str] = field(default_factory=dict)
    """Its flags, under the names of the variables that would set the same."""
    slicing: TimeSlicing | None = None
    is_uniform: bool = True
    """False where it renames devices, or shares only some of them, so that the count cannot be foretold."""


def _misspelt(*keys: Any) -> str:
    """The plugin skips a key that it does not know, and ignores the case of some keys but not of others."""
    for key in (str(key) for key in keys if key not in _DECIDE_SHARING):
        if meant := get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.85):
            return f"write {_KEYS[meant[0]]} in place of {quote(key)}"
    return ""


def _understood(document: dict[str, Any]) -> Config:
    flags, sharing = document.get("flags") or {}, document.get("sharing") or {}
    if (sharing.get("mps") or {}).get("resources"):
        return Config(MPS)
    plugin, slicing = flags.get("plugin") or {}, sharing.get("timeSlicing") or {}
    if misspelt := _misspelt(*document, *flags, *sharing, *slicing):
        return Config(misspelt)
    env = {
        "MIG_STRATEGY": flags.get("migStrategy"),
        "NVIDIA_DRIVER_ROOT": flags.get("nvidiaDriverRoot") if flags.get("nvidiaDriverRoot") != "/" else None,
        "PASS_DEVICE_SPECS": "true" if plugin.get("passDeviceSpecs") else None,
        "DEVICE_LIST_STRATEGY": plugin.get("deviceListStrategy"),
    }
    given, shared = {name: str(value) for name, value in env.items() if value}, slicing.get("resources") or []
    if document.get("resources") or len(shared) > 1:
        return Config(env=given, is_uniform=False)
    if not shared:
        return Config(env=given)
    if shared[0].keys() != {"name", "replicas"} or shared[0]["name"] != GPU:
        return Config(env=given, is_uniform=False)
    return Config(
        env=given, slicing=TimeSlicing(replicas=shared[0]["replicas"], rename=bool(slicing.get("renameByDefault")))
    )


@lru_cache(maxsize=256)
def read_config(text: str) -> Config:
    try:
        document = yaml.safe_load(text)
        return _understood({} if document is None else document)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return Config(f"it is not valid YAML, at line {line}: {quote(error.problem or '', 200)}")
    except yaml.YAMLError as error:
        return Config(f"it is not valid YAML: {quote(str(error), 200)}")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return Config("it is not laid out as the plugin's config file, or shares a GPU fewer than 2 times")
