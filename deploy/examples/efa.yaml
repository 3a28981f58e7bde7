# EKS node groups with EFA. Install AWS's aws-efa-k8s-device-plugin chart first.
# Without `expected`, each node is compared with the others of its node group. State the counts to also catch a whole
# group that was launched with too few interfaces.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: training
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  nodeSelector:
    matchLabels:
      workload: training
  expected:
    resourcesByInstanceType:
      p5.48xlarge: {vpc.amazonaws.com/efa: 32}
      p5en.48xlarge: {vpc.amazonaws.com/efa: 16}
  remediation:
    steps: [RestartPlugin, Cordon, Reboot]
