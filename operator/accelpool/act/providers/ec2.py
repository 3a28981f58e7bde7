"""Reboot through EC2."""

from accelpool.act.providers.aws import AwsProvider, on_ec2
from accelpool.act.providers.base import ProviderError
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.repair.providers import ProviderTraits


class EC2(AwsProvider):
    # EC2 cannot be asked whether a reboot was requested.
    traits = ProviderTraits((Step.REBOOT,), lambda node, _choice, _cluster: on_ec2(node))

    async def check(self) -> bool:
        if await self.is_ending():
            raise ProviderError(Failure.UNSUITABLE, f"instance {self.instance.id} is terminated")
        return False

    async def rehearse(self) -> None:
        await self.call("ec2", "reboot_instances", InstanceIds=[self.instance.id], DryRun=True)

    async def act(self) -> None:
        await self.call("ec2", "reboot_instances", acting=True, InstanceIds=[self.instance.id])
