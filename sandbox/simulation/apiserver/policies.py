"""Admission that a cluster's owner might install. Add one to `Registry.admission`, and remove it to lift it."""

from collections.abc import Callable, Collection

from sandbox.controlplane.api import ApiError, Json
from sandbox.simulation.apiserver.kinds import KINDS
from sandbox.simulation.apiserver.registry import Admission, Write
from sandbox.simulation.apiserver.store import key_of


def refuse(kind: str, *verbs: str, code: int = 403, when: Callable[[Write], object] = lambda _: True) -> Admission:
    """A policy that denies these writes, or with a code of 500, a webhook that is down. Status may still be written."""

    def admit(write: Write) -> None:
        if write.kind == kind and write.verb in verbs and not write.subresource and when(write):
            what = f'{KINDS[kind].plural} "{key_of(write.body)[0]}"'
            raise ApiError(code, f"{what} is forbidden: denied by policy" if code < 500 else "failed calling webhook")

    return admit


def pod_security(namespace: str) -> Admission:
    """The baseline level, as far as it concerns a device plugin."""

    def admit(write: Write) -> None:
        name, where = key_of(write.body)
        if (write.kind, write.verb, where) != ("Pod", "create", namespace):
            return
        if any("hostPath" in volume for volume in write.body["spec"].get("volumes", ())):
            raise ApiError(403, f'pods "{name}" is forbidden: violates PodSecurity "baseline:latest": hostPath volumes')

    return admit


def mutate(kind: str, change: Callable[[Json], object], verbs: Collection[str] = ("create", "update")) -> Admission:
    def admit(write: Write) -> None:
        if write.kind == kind and write.verb in verbs and not write.subresource:
            change(write.body)

    return admit
