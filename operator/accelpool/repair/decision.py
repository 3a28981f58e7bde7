"""What the planner decides for one node: at most one action, and the words for how things stand."""

from dataclasses import dataclass, replace

from accelpool.api.reasons import Guard, Step
from accelpool.facts.attempt import Attempt
from accelpool.facts.record import RepairRecord
from accelpool.repair.ledger import Entry
from accelpool.safety.removal import Removal

Block = tuple[Guard, str]


@dataclass(frozen=True)
class Outcome:
    """One thing that happened, for the log, an Event and a metric."""

    step: Step
    result: str
    event: str
    message: str
    warning: bool = True


@dataclass(frozen=True)
class Write:
    """One patch of the Node: its record (None removes it), with the cordon if that changes."""

    record: RepairRecord | None
    unschedulable: bool | None = None
    outcome: Outcome | None = None
    spends: tuple[str, ...] = ()
    """The tokens of requests that the node must never take up again."""


@dataclass(frozen=True)
class Take:
    """Claim `entry` in the ledger, store `record` on the node, and then make `removal` through the gate."""

    removal: Removal
    attempt: Attempt
    """The step that this is, or that it empties the node for."""
    record: RepairRecord
    entry: Entry | None = None
    why: str = ""


@dataclass(frozen=True)
class Cancel:
    """Call off what the provider has queued, if it has not begun."""

    attempt: Attempt
    why: str


@dataclass(frozen=True)
class Decision:
    action: Write | Take | Cancel | None = None
    note: str = ""
    """What comes next, or what holds it back. It has no counts or ages, which would cost a write per change."""
    step: Step | None = None
    doing: str = ""
    """The step in flight, or Drain."""
    guard: Guard | None = None
    starts: bool = False
    """Whether the action begins something. Undoing and bookkeeping do not, and go on under dryRun."""
    summary: str = ""
    """What it begins, in words."""
    passed_over: str = ""
    """The cheaper steps that cannot be made, and why."""
    previewed: bool = False
    """Whether dryRun is all that holds it back."""
    held_back: bool = False
    """Whether the action has failed before, so that the note is about that and not about the action."""
    quiet_until: float = 0
    """Set if the action only waits for the moment after an edit of the pool, or after a gap in our sight."""
    has_slot: bool = False
    """Whether it is the node's turn for its reboot or recycle."""
    awaits_probe: bool = False
    """Whether the step waits for a probe, which is then due at once."""
    parks: bool = False
    """Whether no step will follow unless a person acts."""


def blocked(step: Step | None, block: Block, otherwise: str = "The next write") -> Decision:
    guard, why = block
    return Decision(note=f"{step or otherwise} is held back ({guard}): {why}", step=step, guard=guard)


def tried_again(decision: Decision, step: Step | None, block: Block) -> Decision:
    """An action that has failed before. It is reported as blocked until a try works, or the condition would flap."""
    return replace(decision, note=blocked(step, block).note, guard=block[0], doing="", held_back=True)


def uncordoned(record: RepairRecord | None, why: str) -> Write:
    return Write(record, False, Outcome(Step.CORDON, "Lifted", "Uncordoned", f"Uncordoned: {why}", warning=False))
