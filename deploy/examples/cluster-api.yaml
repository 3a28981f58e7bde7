# A workload cluster whose Machines are in a management cluster, as under Rancher. Put that cluster's kubeconfig in the
# Secret `management`, and list the Secret in the chart's providers.clusterAPI.kubeconfigSecrets.
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata:
  name: capi-gpu
spec:
  vendor: NVIDIA
  dryRun: true  # It only says what it would do, until you set this to false.
  remediation:
    steps: [RestartPlugin, Cordon, Recycle]
    recycle:
      provider: ClusterAPI
      clusterAPI: {namespace: fleet-default, clusterName: gpu, kubeconfigSecret: management}
