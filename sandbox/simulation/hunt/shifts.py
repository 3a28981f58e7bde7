"""The moves of an on-call's shift. Each is an everyday one, and harm needs those of many themes to meet on one node."""

from collections.abc import Mapping, Sequence
from typing import Any

FIRST_SEED = 10**9
"""The seeds from here on draw shifts."""

SHIFT: dict[str, tuple[int, Mapping[str, Sequence[Any]]]] = {
    "starts": (4, {"what": ("a job",)}),
    "finish": (2, {}),
    "breaks": (5, {"fault": ("lost", "lost", "xid", "dark")}),
    "gets_a_fault_that_leaves_the_count_right": (3, {}),
    "has_a_lying_count": (1, {}),
    "recovers": (2, {}),
    "is_rebooted_by_hand": (3, {}),
    "restarts": (1, {"rejected": (0,)}),
    "is_not_ready": (1, {}),
    "gets_a_new_driver": (1, {"works": (True,), "detector": (False,)}),
    "is_down": (1, {}),
    "is_asked_for": (3, {"step": ("Reboot", "Reboot", "Recycle", "SelfTest")}),
    "gets_a_rolling_repair": (2, {"step": ("Reboot",)}),
    "is_withdrawn": (2, {"how": ("cancelled",)}),
    "gets_a_window": (1, {"opens_in": (5, 600), "zone": ("UTC",)}),
    "is_put_on_hold": (3, {}),
    "is_taken_off_hold": (3, {}),
    "is_paused_or_resumed": (2, {}),
    "is_accepted": (1, {}),
    "cordons": (2, {}),
    "uncordons": (3, {}),
}
"""Each move's weight, and the choices that replace its own."""
