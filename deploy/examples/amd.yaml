# AMD Instinct nodes, with AMD's plugin. Install AMD's metrics exporter too: without it, a GPU that fails stays
# advertised until the plugin restarts.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: amd
spec:
  vendor: AMD
  dryRun: true  # It only says what it would do, until you set this to false.
---
# Any other accelerator is counted by its resource. Its plugin is yours to install.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: gaudi
spec:
  vendor: Other
  dryRun: true  # It only says what it would do, until you set this to false.
  resource: habana.ai/gaudi
