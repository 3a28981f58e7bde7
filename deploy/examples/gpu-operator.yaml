# NVIDIA's GPU Operator supplies the plugin, so accelpool only counts and repairs.
# The GPU Operator may build the driver on each new node, so a node gets longer than usual to start.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: gpu-operator
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  plugin:
    mode: External
  health:
    startupGrace: 20m
