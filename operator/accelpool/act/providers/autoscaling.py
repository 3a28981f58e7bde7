"""Recycle by having the instance's Auto Scaling group terminate and replace it."""

from accelpool.act.providers.aws import AwsProvider, on_ec2
from accelpool.act.providers.base import ProviderError
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.repair.providers import ProviderTraits


class AutoScalingGroup(AwsProvider):
    traits = ProviderTraits(
        (Step.RECYCLE,), lambda node, _, cluster: on_ec2(node) and not cluster.claims.of(node.name), repeatable=True
    )

    async def check(self) -> bool:
        if await self.is_ending():
            return True
        wanted = self.instance.id
        answer = await self.call("autoscaling", "describe_auto_scaling_instances", InstanceIds=[wanted])
        entry = next((each for each in answer["AutoScalingInstances"] if each["InstanceId"] == wanted), None)
        if not entry:
            raise ProviderError(Failure.UNSUITABLE, f"instance {wanted} is in no Auto Scaling group")
        if (state := entry["LifecycleState"]).startswith("Terminat"):
            return True
        if state != "InService":
            raise ProviderError(Failure.TRANSIENT, f"instance {wanted} is {state} in its group, not InService")
        if await self._launch_is_suspended(group := entry["AutoScalingGroupName"]):
            raise ProviderError(
                Failure.TRANSIENT, f"group {group} has Launch suspended, so it would not replace the node"
            )
        return False

    async def _launch_is_suspended(self, group: str) -> bool:
        """AWS suspends a group by itself after a day of failed launches. Without the right to look, we cannot tell."""
        try:
            answer = await self.call("autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=[group])
        except ProviderError as error:
            if error.failure is Failure.REFUSED:
                return False
            raise
        suspended = (process for each in answer["AutoScalingGroups"] for process in each.get("SuspendedProcesses", ()))
        return any(process["ProcessName"] == "Launch" for process in suspended)

    async def act(self) -> None:
        await self.call(
            "autoscaling",
            "terminate_instance_in_auto_scaling_group",
            acting=True,
            InstanceId=self.instance.id,
            ShouldDecrementDesiredCapacity=False,
        )
