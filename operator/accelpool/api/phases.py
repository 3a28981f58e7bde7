"""The phases of a node's repair, and of the swap of its plugin in a rollout. Both are stored."""

from accelpool.api.reasons import Explained


class Phase(Explained):
    """Of a node's repair. repair/phases.py has one function for each."""

    IDLE = "Idle", "No step is under way, and accelpool has not cordoned the node."
    RESTARTING = "Restarting", "The plugin's pod has been deleted, and the new one has yet to cure the node."
    CORDONED = "Cordoned", "It takes no new jobs, and its next step has not begun."
    DRAINING = "Draining", "Pods are being evicted for a reboot or a recycle."
    CALLING = "Calling", "The provider is being asked, and has not answered."
    BACKOFF = "Backoff", "The call failed, and will be made again."
    AWAITING = "Awaiting", "The provider has accepted. The machine has yet to come back sound, or to go."
    OVERDUE = "Overdue", "The deadline has passed, and the call can still land."
    RECOVERING = "Recovering", "The node is sound, and is uncordoned once that has lasted for a grace."
    OVERRIDDEN = "Overridden", "Someone uncordoned the node. Its present fault gets no step."
    PARKED = "Parked", "No step will follow by itself, so the node waits for a person."
    HELD = "Held", "Someone has taken the node out of service on purpose."

    @property
    def holds_cordon(self) -> bool:
        return _HOLDS[self][0]

    @property
    def holds_slot(self) -> bool:
        """Whether it counts against maxConcurrent."""
        return _HOLDS[self][1]

    @property
    def is_at_rest(self) -> bool:
        """Whether no step is under way."""
        return not self.holds_slot and self is not Phase.RESTARTING


_HOLDS = {
    # The cordon, and a slot.
    Phase.IDLE: (False, False),
    Phase.RESTARTING: (False, False),
    Phase.CORDONED: (True, False),
    Phase.DRAINING: (True, True),
    Phase.CALLING: (True, True),
    Phase.BACKOFF: (True, True),
    Phase.AWAITING: (True, True),
    Phase.OVERDUE: (True, True),
    Phase.RECOVERING: (True, False),
    Phase.OVERRIDDEN: (False, False),
    Phase.PARKED: (True, False),
    Phase.HELD: (True, False),
}


class SwapPhase(Explained):
    """Of one node's change of plugin. rollout/swaps.py has one function for each."""

    PENDING = "Pending", "The node is in the next batch, and still has its plugin."
    STOPPING = "Stopping", "The old plugin's pod is on its way out."
    STARTING = "Starting", "The new plugin has yet to advertise the node's devices."
    SOAKING = "Soaking", "The new plugin works, and must go on working for a grace."
    REVERTING = "Reverting", "The new plugin failed, and the node is getting its old one back."
    STUCK = "Stuck", "A rollout left the node with no devices, and has not been able to mend that."

    @property
    def is_on_trial(self) -> bool:
        return self not in (SwapPhase.REVERTING, SwapPhase.STUCK)
