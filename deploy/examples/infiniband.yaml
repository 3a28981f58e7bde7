# Machines on premises with InfiniBand, under NVIDIA's GPU Operator and Network Operator.
# No count is stated: each machine is compared with those of its model, for GPUs and for RDMA devices alike.
# The reboot is made by the CronJob of reboot-cronjob.yaml.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: infiniband
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  nodeSelector:
    matchLabels:
      feature.node.kubernetes.io/pci-15b3.present: "true"
  plugin:
    mode: External
  remediation:
    steps: [RestartPlugin, Cordon, Reboot]
    reboot:
      cronJob: reboot-node
