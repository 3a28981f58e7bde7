# EKS with Karpenter. A GPU node that stays short is drained once idle, and replaced by deleting its NodeClaim.
# That needs no AWS credentials. Read docs/repair.md before you go live.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: karpenter-gpu
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  nodeSelector:
    matchExpressions:
      - {key: karpenter.sh/nodepool, operator: Exists}
  remediation:
    steps: [RestartPlugin, Cordon, Recycle]
    recycle: {provider: Karpenter}
