# An EKS managed node group of Trainium instances with EFA.
# Reboot and Recycle call AWS: give the operator a role with deploy/iam-policy.json (see docs/providers.md).
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: trainium
spec:
  vendor: Neuron
  dryRun: true  # It only says what it would do, until you set this to false.
  nodeSelector:
    matchLabels:
      eks.amazonaws.com/nodegroup: trn1-32xlarge
  expected:
    resources:
      vpc.amazonaws.com/efa: 8
  remediation:
    steps: [RestartPlugin, Cordon, Reboot, Recycle]
