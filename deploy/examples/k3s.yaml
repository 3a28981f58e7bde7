# On-premises k3s. No catalog knows these machines, so label them and say how many GPUs each has:
#   kubectl label node NODE example.com/gpus=4
# The plugin runs under the RuntimeClass nvidia, where there is one. To allow reboots, see reboot-cronjob.yaml.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: lab
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  nodeSelector:
    matchLabels:
      example.com/gpus: "4"
  expected:
    devices: 4
