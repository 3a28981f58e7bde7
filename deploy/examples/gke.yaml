# GKE Standard. GKE brings the plugin, so the pool installs none. GKE reboots a node that gets this label, and takes the
# label off again from 1.37.0-gke.3503000. Read docs/providers.md before you go live.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: gke-gpu
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  remediation:
    steps: [RestartPlugin, Cordon, Reboot]
    reboot:
      provider: NodeLabel
      label: {key: cloud.google.com/perform-reboot, value: "true"}
