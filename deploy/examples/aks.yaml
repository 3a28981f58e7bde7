# AKS. A pod on the node reboots it, which needs the chart's providers.pod.enabled=true. Only nodes from node
# auto-provisioning can be recycled, through their NodeClaims. Read docs/providers.md before you go live.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: aks-gpu
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  remediation:
    steps: [RestartPlugin, Cordon, Reboot, Recycle]
    reboot: {provider: Pod}
    recycle: {provider: Karpenter}
