# Written by `make generate`, for Kubernetes 1.30 or later. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: accelpool-system
---
apiVersion: scheduling.k8s.io/v1
description: For the pods of accelpool's self-test and probe.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool-self-test
preemptionPolicy: Never
value: -1000000
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
  namespace: accelpool-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/instance: accelpool
      app.kubernetes.io/name: accelpool
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
  namespace: accelpool-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: acceleratorpools.accelpool.io
spec:
  group: accelpool.io
  names:
    kind: AcceleratorPool
    listKind: AcceleratorPoolList
    plural: acceleratorpools
    shortNames:
    - accelpool
    singular: acceleratorpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.vendor
      name: Vendor
      type: string
    - jsonPath: .status.nodes.total
      name: Nodes
      type: integer
    - jsonPath: .status.nodes.healthy
      name: Healthy
      type: integer
    - jsonPath: .status.out.nodes
      name: Out
      type: integer
    - jsonPath: .status.devices.expected
      name: Expected
      type: integer
    - jsonPath: .status.devices.advertised
      name: Advertised
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of nodes with GPUs or other accelerators. accelpool installs their device plugin, compares what
          each advertises with what its instance type has, and repairs those that fall short.
        properties:
          spec:
            description: What the pool's nodes should have, and what may be done when they do not.
            properties:
              dryRun:
                default: false
                description: Report verdicts and what would be done, but start nothing. The pool keeps its members, and takes
                  none from a live pool.
                type: boolean
              expected:
                default: {}
                description: What each node should advertise, where the built-in catalog does not say.
                properties:
                  byInstanceType:
                    additionalProperties:
                      maximum: 4096
                      minimum: 1
                      type: integer
                    description: Physical devices by instance type. Wins over devices and the catalog.
                    type: object
                  devices:
                    description: Physical devices on each node, in place of the catalog's count. Every node that nodeSelector
                      matches then counts as having them, so it needs a non-empty nodeSelector.
                    maximum: 4096
                    minimum: 1
                    type: integer
                  resources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: Further minimum allocatables, such as vpc.amazonaws.com/efa or hugepages-2Mi. A network resource
                      that is not listed is compared with like nodes. 0 says that none is needed. dra.net counts DraNet's
                      RDMA cards.
                    type: object
                  resourcesByInstanceType:
                    additionalProperties:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      type: object
                    description: The same by instance type. Each entry wins over that of resources.
                    type: object
                type: object
              health:
                default: {}
                description: When a shortfall counts.
                properties:
                  conditions:
                    default: []
                    description: Node conditions that mean a fault, besides the built-in ones. An entry replaces a built-in
                      one of its type.
                    items:
                      properties:
                        for:
                          default: 0s
                          description: How long the condition must hold before it counts.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s or 1h30m, with no unit above h
                            rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        reasons:
                          default: []
                          description: Only these reasons mean a fault. Empty means any.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                        remedies:
                          default: []
                          description: The steps that would cure it. With none, the node is only cordoned, for as long as
                            the condition holds.
                          items:
                            enum:
                            - RestartPlugin
                            - Reboot
                            - Recycle
                            type: string
                          maxItems: 3
                          type: array
                        status:
                          default: 'True'
                          description: The status that means a fault.
                          enum:
                          - 'True'
                          - 'False'
                          - Unknown
                          type: string
                        type:
                          description: The type of a Node condition that another detector sets.
                          maxLength: 316
                          minLength: 1
                          type: string
                      required:
                      - type
                      type: object
                    maxItems: 64
                    type: array
                  grace:
                    default: 90s
                    description: How long a shortfall must last before the first step, and a recovery before the cordon is
                      lifted. Keep it well above the 10s that a kubelet takes to report a change.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                  metrics:
                    default: []
                    description: Changes to the built-in rules for exporters' figures, and further rules.
                    items:
                      properties:
                        action:
                          description: Ignore, Warn, Cordon for a fault that needs a person, or the cheapest cure. A new rule's
                            default is Warn.
                          enum:
                          - Ignore
                          - Warn
                          - Cordon
                          - Reboot
                          - Recycle
                          type: string
                        for:
                          description: How long it must hold before it is a fault.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s or 1h30m, with no unit above h
                            rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        metrics:
                          description: The names under which an exporter gives the figure.
                          items:
                            maxLength: 200
                            pattern: ^[A-Za-z_:][A-Za-z0-9_:]*$
                            type: string
                          maxItems: 8
                          minItems: 1
                          type: array
                        name:
                          description: A built-in rule to change, such as GpuHot, or the name of a new one. A new one needs
                            metrics, when and value.
                          maxLength: 63
                          pattern: ^[A-Za-z][A-Za-z0-9]*$
                          type: string
                        value:
                          description: The threshold, or the bits.
                          maximum: 9007199254740992
                          minimum: 0
                          type: integer
                        when:
                          description: How the figure is compared with value. Rises is about the last hour. BelowPeers compares
                            the figures that are at least value with those of like nodes.
                          enum:
                          - AtLeast
                          - AtMost
                          - HasBits
                          - Rises
                          - BelowPeers
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                  probe:
                    default: true
                    description: Whether a fault that only workloads show is checked by a short pod of ours on the node's
                      free devices. Until something confirms such a fault, it gets no step.
                    type: boolean
                  reportedFaults:
                    default: Cordon
                    description: What follows when another detector's Node condition, or an exporter's figure, shows a fault.
                      Warn leaves the node Healthy. Cordon makes it Degraded, and takes no other step. Repair takes every
                      step that remediation allows.
                    enum:
                    - Warn
                    - Cordon
                    - Repair
                    type: string
                  selfTest:
                    default: {}
                    description: Proving that a node's accelerators work, by a pod that takes them all.
                    properties:
                      command:
                        default: []
                        description: 'A test of your own: exit 0 passes, 1 fails, and with any other it could not run. Empty
                          means the built-in test, which is for NVIDIA GPUs.'
                        items:
                          type: string
                        maxItems: 64
                        type: array
                      every:
                        default: 24h
                        description: How often Idle tests a node.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        - message: must be at least 1s
                          rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                            >= duration(''1s'')'
                      image:
                        default: ''
                        description: The test's image. Empty means the operator's own.
                        maxLength: 512
                        pattern: ^\S*$
                        type: string
                      timeout:
                        default: 5m
                        description: How long a test's pod has from its creation, the pull of its image included. After that
                          it could not run.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        - message: must be at least 1s
                          rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                            >= duration(''1s'')'
                      when:
                        default: []
                        description: When an idle node is tested. Join keeps startupTaint on a new node until it passes. AfterRepair
                          keeps the cordon on one that was Degraded. Suspicion is for one whose accelerator pods keep failing.
                          Idle is once in each every.
                        items:
                          enum:
                          - Join
                          - AfterRepair
                          - Suspicion
                          - Idle
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                    type: object
                  startupGrace:
                    default: 10m
                    description: How long after joining or booting a node may be short without being Degraded.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                  startupTaint:
                    description: The key of a taint that nodes are born with. It is removed once the node is Healthy, Unknown
                      or opted out.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                    type: string
                  xids:
                    additionalProperties:
                      enum:
                      - Ignore
                      - RestartPlugin
                      - Reboot
                      - Recycle
                      type: string
                    default: {}
                    description: The cheapest cure for each Xid, by its number, in place of the built-in table's.
                    maxLength: 256
                    type: object
                    x-kubernetes-validations:
                    - message: each key of xids must be a number from 1 to 999
                      rule: self.all(xid, xid.matches('^[1-9][0-9]{0,2}$'))
                type: object
              nodeSelector:
                default: {}
                description: Which nodes belong to the pool. Empty means every node with this vendor's hardware.
                properties:
                  matchExpressions:
                    description: Requirements that a node's labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label is compared with values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values is required with In and NotIn, and not allowed with Exists and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                type: object
              plugin:
                default: {}
                description: The device plugin.
                properties:
                  amd:
                    description: Settings for AMD's plugin.
                    properties:
                      resourceNamingStrategy:
                        default: single
                        description: single advertises GPUs and partitions alike as amd.com/gpu. mixed names partitions by
                          their mode, as in amd.com/cpx_nps4. accelpool does not partition GPUs.
                        enum:
                        - single
                        - mixed
                        type: string
                    type: object
                  builtIn:
                    default: Auto
                    description: Auto leaves a node to the plugin that its machine image brings. Disabled says that you have
                      switched Bottlerocket's off, so that the node needs another.
                    enum:
                    - Auto
                    - Disabled
                    type: string
                  deletionPolicy:
                    default: Retain
                    description: What becomes of a running plugin when the pool is deleted or turns External, or its node
                      leaves the pool.
                    enum:
                    - Retain
                    - Delete
                    type: string
                  env:
                    default: []
                    description: Environment for the plugin. A name that accelpool also sets is overridden.
                    items:
                      properties:
                        name:
                          description: The variable's name.
                          minLength: 1
                          type: string
                        value:
                          description: Its value.
                          type: string
                        valueFrom:
                          description: Its source, as in a pod.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                    type: array
                  image:
                    description: The plugin's image. Unset, a new pool gets the pinned official image, and keeps it when the
                      operator is upgraded.
                    maxLength: 512
                    pattern: ^\S+$
                    type: string
                  imagePullSecrets:
                    default: []
                    description: Secrets for pulling the image.
                    items:
                      properties:
                        name:
                          description: A Secret in the operator's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  kubeletRoot:
                    default: /var/lib/kubelet
                    description: The directory on the host that holds the kubelet's device-plugins directory. That does not
                      follow the kubelet's --root-dir, so set this only if your distribution has moved it.
                    maxLength: 256
                    pattern: ^/
                    type: string
                  mode:
                    default: Managed
                    description: Managed installs the plugin where nothing else supplies one. External installs nothing.
                    enum:
                    - Managed
                    - External
                    type: string
                  nvidia:
                    description: Settings for NVIDIA's plugin.
                    properties:
                      config:
                        description: The plugin's own config file, in place of timeSlicing. MPS needs a second daemon, and
                          so mode External.
                        maxLength: 16384
                        type: string
                      migStrategy:
                        default: none
                        description: How MIG slices are advertised. accelpool does not partition GPUs.
                        enum:
                        - none
                        - single
                        - mixed
                        type: string
                      timeSlicing:
                        description: Share each GPU between pods.
                        properties:
                          rename:
                            default: false
                            description: Advertise nvidia.com/gpu.shared in place of nvidia.com/gpu.
                            type: boolean
                          replicas:
                            description: How many times each GPU is advertised.
                            maximum: 1024
                            minimum: 2
                            type: integer
                        required:
                        - replicas
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'config excludes timeSlicing: put the sharing in the file'
                      rule: '!has(self.config) || self.config == '''' || !has(self.timeSlicing)'
                  podTemplate:
                    description: A strategic merge patch on the plugin's pod, for labels, annotations, priority class, volumes,
                      security context and the like.
                    properties:
                      metadata:
                        description: The pod's labels and annotations.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            description: More annotations for the pod.
                            maxProperties: 64
                            type: object
                          labels:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            description: More labels for the pod.
                            maxProperties: 64
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: podTemplate.metadata may not set app.kubernetes.io/managed-by, app.kubernetes.io/component
                            or any key under accelpool.io/
                          rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''accelpool.io/'') && !(key in
                            [''app.kubernetes.io/managed-by'', ''app.kubernetes.io/component'']))'
                        - message: podTemplate.metadata may not set app.kubernetes.io/managed-by, app.kubernetes.io/component
                            or any key under accelpool.io/
                          rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''accelpool.io/'') &&
                            !(key in [''app.kubernetes.io/managed-by'', ''app.kubernetes.io/component'']))'
                      spec:
                        description: Any other field of a pod's spec. The plugin's container is nvidia-device-plugin-ctr,
                          neuron-device-plugin or amdgpu-dp-cntr.
                        properties:
                          affinity:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeName:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: string
                          nodeSelector:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          runtimeClassName:
                            description: 'Not allowed: use plugin.runtimeClassName.'
                            type: string
                          schedulingGates:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          serviceAccountName:
                            description: 'Not allowed: the plugin''s rights are bound to its own.'
                            type: string
                          tolerations:
                            description: 'Not allowed: use plugin.tolerations.'
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          volumes:
                            description: More volumes.
                            items:
                              properties:
                                name:
                                  description: The volume's name.
                                  maxLength: 63
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: 'podTemplate.spec.nodeName is not allowed: use the pool''s spec.nodeSelector, which alone
                            places the plugin'
                          rule: '!has(self.nodeName)'
                        - message: 'podTemplate.spec.nodeSelector is not allowed: use the pool''s spec.nodeSelector, which
                            alone places the plugin'
                          rule: '!has(self.nodeSelector)'
                        - message: 'podTemplate.spec.affinity is not allowed: use the pool''s spec.nodeSelector, which alone
                            places the plugin'
                          rule: '!has(self.affinity)'
                        - message: 'podTemplate.spec.schedulingGates is not allowed: use the pool''s spec.nodeSelector, which
                            alone places the plugin'
                          rule: '!has(self.schedulingGates)'
                        - message: 'podTemplate.spec.tolerations is not allowed: use plugin.tolerations'
                          rule: '!has(self.tolerations)'
                        - message: 'podTemplate.spec.runtimeClassName is not allowed: use plugin.runtimeClassName'
                          rule: '!has(self.runtimeClassName)'
                        - message: 'podTemplate.spec.serviceAccountName is not allowed: the plugin''s rights are bound to
                            its own'
                          rule: '!has(self.serviceAccountName)'
                        - message: 'podTemplate.spec.volumes may not replace sockets: use plugin.kubeletRoot'
                          rule: '!has(self.volumes) || self.volumes.all(volume, volume.name != ''sockets'')'
                    type: object
                  resources:
                    default: {}
                    description: Requests and limits for the plugin's container.
                    properties:
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: What it may use at most.
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: What the plugin's container reserves.
                        type: object
                    type: object
                  runtimeClassName:
                    description: The plugin pod's RuntimeClass. Unset, one named nvidia is used if it exists and the members
                      are k3s or RKE2.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  tolerations:
                    default:
                    - operator: Exists
                    description: 'Taints that the plugin tolerates: all, unless listed. The vendor''s defaults are added to
                      a list.'
                    items:
                      properties:
                        effect:
                          description: The taint's effect. Empty matches all.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          - ''
                          type: string
                        key:
                          description: The taint's key. Empty, with Exists, matches every taint.
                          type: string
                        operator:
                          description: Equal, the default, compares the value too.
                          enum:
                          - Exists
                          - Equal
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    type: array
                type: object
              priority:
                default: 0
                description: A node that two pools select goes to the higher priority, then to a vendor that is not Other,
                  then to the first by name.
                type: integer
              remediation:
                default: {}
                description: What is done about a Degraded node.
                properties:
                  deadlines:
                    default: {}
                    description: How long each step has to work.
                    properties:
                      reboot:
                        default: 20m
                        description: For the node to be Healthy after a reboot.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        - message: must be at least 1s
                          rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                            >= duration(''1s'')'
                      recycle:
                        default: 20m
                        description: For the node to be gone after a recycle.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        - message: must be at least 1s
                          rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                            >= duration(''1s'')'
                      restartPlugin:
                        default: 3m
                        description: For the node to be Healthy after its plugin pod is replaced, in a repair or a rollout.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                        - message: must be at least 1s
                          rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                            >= duration(''1s'')'
                    type: object
                  drain:
                    default: {}
                    description: How a node is emptied before a reboot or recycle.
                    properties:
                      policy:
                        default: WhenIdle
                        description: WhenIdle waits for accelerator workloads to finish. Evict evicts them.
                        enum:
                        - WhenIdle
                        - Evict
                        type: string
                      timeout:
                        default: 30m
                        description: How long after the cordon a held drain is reported as DrainBlocked. Nothing is ever forced.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 1h30m, with no unit above h
                          rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                    type: object
                  maxConcurrent:
                    default: 1
                    description: Reboots and recycles in flight at once.
                    maximum: 1000
                    minimum: 0
                    type: integer
                  maxFailedReplacements:
                    default: 2
                    description: Recycles in a NodePool or node group with no Healthy node joining it since.
                    maximum: 1000
                    minimum: 0
                    type: integer
                  maxRecyclesPerDay:
                    default: 20
                    description: Recycles in any 24 hours.
                    maximum: 1000
                    minimum: 0
                    type: integer
                  maxUnhealthy:
                    default: 20%
                    description: A count, or a percentage of members rounded up. With more Degraded or under repair, nothing
                      more is cordoned or drained, except to reboot or recycle an idle node that has a healthy peer.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count of 0 or more, or a percentage from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[0-9]{1,2})%$'')'
                  reboot:
                    default: {}
                    description: How a node is rebooted.
                    properties:
                      cronJob:
                        description: 'For provider Job, and for Auto where no other provider fits: a CronJob in the operator''s
                          namespace, whose template is run once with NODE_NAME, PROVIDER_ID, REPAIR_REASON and REPAIR_MESSAGE
                          set.'
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      label:
                        description: 'For provider NodeLabel: the label that the platform obeys.'
                        properties:
                          key:
                            description: The label's key.
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                            type: string
                          value:
                            description: Its value.
                            maxLength: 63
                            pattern: ^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                            type: string
                        required:
                        - key
                        - value
                        type: object
                      provider:
                        default: Auto
                        description: What reboots a node. Auto chooses between EC2 and Job for each node.
                        enum:
                        - Auto
                        - EC2
                        - Job
                        - Pod
                        - NodeLabel
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: cronJob is required with provider Job
                      rule: '!has(self.provider) || self.provider != ''Job'' || has(self.cronJob)'
                    - message: label is required with provider NodeLabel
                      rule: '!has(self.provider) || self.provider != ''NodeLabel'' || has(self.label)'
                  recycle:
                    default: {}
                    description: How a node is replaced.
                    properties:
                      clusterAPI:
                        description: 'For provider ClusterAPI: where this cluster''s Machines are.'
                        properties:
                          clusterName:
                            description: The name of this cluster's Cluster.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          kubeconfigSecret:
                            description: A Secret in the operator's namespace, with the management cluster's kubeconfig under
                              the key value. Unset, the Machines are in this cluster.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          namespace:
                            description: The namespace of the Machines.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - namespace
                        - clusterName
                        type: object
                      cronJob:
                        description: 'For provider Job, and for Auto where no other provider fits: a CronJob in the operator''s
                          namespace, whose template is run once with NODE_NAME, PROVIDER_ID, REPAIR_REASON and REPAIR_MESSAGE
                          set.'
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      label:
                        description: 'For provider NodeLabel: the label that the platform obeys.'
                        properties:
                          key:
                            description: The label's key.
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                            type: string
                          value:
                            description: Its value.
                            maxLength: 63
                            pattern: ^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                            type: string
                        required:
                        - key
                        - value
                        type: object
                      provider:
                        default: Auto
                        description: What replaces a node. Auto chooses between Karpenter, AutoScalingGroup and Job for each
                          node.
                        enum:
                        - Auto
                        - Karpenter
                        - AutoScalingGroup
                        - Job
                        - ClusterAPI
                        - OpenShift
                        - NodeLabel
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: cronJob is required with provider Job
                      rule: '!has(self.provider) || self.provider != ''Job'' || has(self.cronJob)'
                    - message: label is required with provider NodeLabel
                      rule: '!has(self.provider) || self.provider != ''NodeLabel'' || has(self.label)'
                    - message: clusterAPI is required with provider ClusterAPI
                      rule: '!has(self.provider) || self.provider != ''ClusterAPI'' || has(self.clusterAPI)'
                  steps:
                    default:
                    - RestartPlugin
                    - Cordon
                    description: The steps allowed, in any order. An empty list only reports.
                    items:
                      description: What can be done about a Degraded node.
                      enum:
                      - RestartPlugin
                      - Cordon
                      - Reboot
                      - Recycle
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  windows:
                    default: []
                    description: When a drain, reboot or recycle may begin. None means always. Cordons and plugin restarts
                      do not wait.
                    items:
                      properties:
                        duration:
                          description: How long it stays open.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s or 1h30m, with no unit above h
                            rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                          - message: must be at least 1s
                            rule: '!self.matches(''^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$'') || duration(self)
                              >= duration(''1s'')'
                        schedule:
                          description: 'When it opens, in cron''s five fields: 0 2 * * sat.'
                          maxLength: 256
                          pattern: ^ *[^ ]+( +[^ ]+){4} *$
                          type: string
                        timeZone:
                          default: UTC
                          description: The schedule's zone, such as Europe/Berlin.
                          maxLength: 64
                          pattern: ^[A-Za-z][-+A-Za-z0-9_/]*$
                          type: string
                      required:
                      - schedule
                      - duration
                      type: object
                    maxItems: 32
                    type: array
                type: object
              resource:
                description: With vendor Other, the extended resource to count, such as habana.ai/gaudi.
                maxLength: 317
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9][-\w.]*$
                type: string
              vendor:
                description: Whose accelerators the pool's nodes have. Immutable. Other counts and repairs, and installs nothing.
                enum:
                - NVIDIA
                - Neuron
                - AMD
                - Other
                type: string
                x-kubernetes-validations:
                - message: vendor is immutable
                  rule: self == oldSelf
            required:
            - vendor
            type: object
            x-kubernetes-validations:
            - message: expected.devices needs a non-empty nodeSelector, or it would claim every node in the cluster
              rule: '!has(self.expected.devices) || (has(self.nodeSelector.matchLabels) && size(self.nodeSelector.matchLabels)
                > 0) || (has(self.nodeSelector.matchExpressions) && size(self.nodeSelector.matchExpressions) > 0)'
            - message: plugin.nvidia is only allowed with vendor NVIDIA
              rule: self.vendor == 'NVIDIA' || !has(self.plugin.nvidia)
            - message: plugin.amd is only allowed with vendor AMD
              rule: self.vendor == 'AMD' || !has(self.plugin.amd)
            - message: resource is required with vendor Other, and only allowed with it
              rule: (self.vendor == 'Other') == has(self.resource)
            - message: health.selfTest needs a command with this vendor, since the built-in test is for NVIDIA GPUs
              rule: self.vendor == 'NVIDIA' || size(self.health.selfTest.when) == 0 || size(self.health.selfTest.command)
                > 0
          status:
            default: {}
            description: What the operator last saw.
            properties:
              conditions:
                description: Ready, PluginReady, Degraded, Remediating, RemediationBlocked and RepairReady.
                items:
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, in full.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    type:
                      description: Ready, PluginReady, Degraded, Remediating, RemediationBlocked or RepairReady.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devices:
                description: Expected against advertised devices.
                properties:
                  advertised:
                    description: What is allocatable on them.
                    type: integer
                  expected:
                    description: What the members should advertise, replicas and slices included. Ignored members are left
                      out.
                    type: integer
                required:
                - expected
                - advertised
                type: object
              nodes:
                description: Members by state.
                properties:
                  degraded:
                    description: Members that fall short.
                    type: integer
                  healthy:
                    description: Members that advertise what they should.
                    type: integer
                  ignored:
                    description: Members that are opted out, leaving or not applicable.
                    type: integer
                  total:
                    description: Members of the pool.
                    type: integer
                  unknown:
                    description: Members whose count cannot be judged.
                    type: integer
                  waiting:
                    description: Members that are starting, reconfiguring or not Ready.
                    type: integer
                required:
                - total
                - healthy
                - waiting
                - degraded
                - unknown
                - ignored
                type: object
              observedGeneration:
                default: -1
                description: The generation of the spec that this describes.
                type: integer
              out:
                description: What takes no new jobs.
                properties:
                  devices:
                    description: Their physical devices.
                    type: integer
                  nodes:
                    description: Members in any state that take no new jobs, whoever has closed them. accelpool status lists
                      them.
                    type: integer
                required:
                - nodes
                - devices
                type: object
              plugin:
                description: The managed plugin and its rollout.
                properties:
                  image:
                    description: The image that new plugin pods get.
                    type: string
                  nodes:
                    description: Members that get their plugin from accelpool.
                    type: integer
                  recommendedImage:
                    description: The official image that this release of the operator pins.
                    type: string
                  updated:
                    description: Those of them whose pod has the current image and config.
                    type: integer
                required:
                - recommendedImage
                - nodes
                - updated
                type: object
              problems:
                description: The 20 oldest members that are Degraded or under repair.
                items:
                  properties:
                    message:
                      description: The numbers, the evidence, the fix, and how the repair stands.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    reason:
                      description: The reason of its verdict.
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    step:
                      description: The step that is in flight or due, or Cordon while the node is only held.
                      type: string
                  required:
                  - node
                  - reason
                  - message
                  - since
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 40 characters, as it goes into labels
          rule: size(self.metadata.name) <= 40
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: acceleratorrepairs.accelpool.io
spec:
  group: accelpool.io
  names:
    kind: AcceleratorRepair
    listKind: AcceleratorRepairList
    plural: acceleratorrepairs
    shortNames:
    - accelrepair
    singular: acceleratorrepair
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.pool
      name: Pool
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.step
      name: Step
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.nodePhase
      name: Node-Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One repair of one node, from its first step until the node is back or gone. With spec.request, it also
          asks for that repair.
        properties:
          spec:
            description: Which node, and what is asked for.
            properties:
              node:
                description: The node's name.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              nodeUID:
                description: Its metadata.uid. Another node of the same name is never touched.
                maxLength: 128
                minLength: 1
                type: string
              request:
                description: Absent where the operator began the repair. Such an object is only a record.
                properties:
                  batch:
                    description: Requests with the same value are one rolling repair. Once one has failed, those that wait
                      are cancelled, unless its node only has the same fault as before.
                    maxLength: 128
                    minLength: 1
                    type: string
                  bootID:
                    description: The Node's status.nodeInfo.bootID. Once the node has booted again, only a Hold still stands.
                    maxLength: 128
                    minLength: 1
                    type: string
                  by:
                    description: Who asks. Nothing checks it, so it is shown as unverified.
                    maxLength: 256
                    type: string
                  cancel:
                    default: false
                    description: Calls it off, if the provider has not been called yet, or ends a Hold. This cannot be undone.
                    type: boolean
                  evictAfter:
                    description: 'For a Reboot or a Recycle: so long after the cordon, the node is drained as under drain.policy
                      Evict.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                  reason:
                    default: ''
                    description: Why, in your words.
                    maxLength: 600
                    type: string
                  step:
                    description: What is asked for. The pool's spec.remediation.steps need not list it.
                    enum:
                    - RestartPlugin
                    - SelfTest
                    - Reboot
                    - Recycle
                    - Accept
                    - Hold
                    type: string
                  until:
                    description: 'For a Hold: when it becomes overdue, and alerts. The node stays out of service.'
                    format: date-time
                    type: string
                required:
                - step
                - bootID
                type: object
            required:
            - node
            - nodeUID
            type: object
            x-kubernetes-validations:
            - message: the spec is immutable, but for setting request.cancel
              rule: self.node == oldSelf.node && self.nodeUID == oldSelf.nodeUID && has(self.request) == has(oldSelf.request)
                && (!has(self.request) || (self.request.step == oldSelf.request.step && self.request.bootID == oldSelf.request.bootID
                && self.request.reason == oldSelf.request.reason && has(self.request.by) == has(oldSelf.request.by) && (!has(self.request.by)
                || self.request.by == oldSelf.request.by) && has(self.request.evictAfter) == has(oldSelf.request.evictAfter)
                && (!has(self.request.evictAfter) || self.request.evictAfter == oldSelf.request.evictAfter) && has(self.request.batch)
                == has(oldSelf.request.batch) && (!has(self.request.batch) || self.request.batch == oldSelf.request.batch)
                && has(self.request.until) == has(oldSelf.request.until) && (!has(self.request.until) || self.request.until
                == oldSelf.request.until) && (self.request.cancel || !oldSelf.request.cancel)))
          status:
            description: What was found and done.
            properties:
              accelerators:
                default: []
                description: Each device, as far as an exporter or a failed self-test has told of it.
                items:
                  properties:
                    figures:
                      default: ''
                      description: The exporter's figures that were not ordinary, as first seen. A reboot resets many of them.
                      maxLength: 600
                      type: string
                    index:
                      description: Its number on the machine.
                      maxLength: 600
                      type: string
                    pciAddress:
                      default: ''
                      description: Its PCI address.
                      maxLength: 600
                      type: string
                    serial:
                      default: ''
                      description: The serial number of its board.
                      maxLength: 600
                      type: string
                    uuid:
                      default: ''
                      description: Its UUID.
                      maxLength: 600
                      type: string
                    vbios:
                      default: ''
                      description: The version of its VBIOS.
                      maxLength: 600
                      type: string
                  required:
                  - index
                  type: object
                maxItems: 32
                type: array
              endedAt:
                description: When it ended.
                format: date-time
                type: string
              evidence:
                default: []
                description: Verdicts, log lines, device UUIDs, conditions and test results, in the order in which they were
                  seen.
                items:
                  maxLength: 600
                  type: string
                maxItems: 20
                type: array
              losses:
                default: []
                description: How many devices were lost to jobs, at each change.
                items:
                  properties:
                    faulty:
                      description: Devices that are broken.
                      type: integer
                    faultySeconds:
                      default: 0
                      description: The repair's faulty device-seconds until then.
                      type: integer
                    idled:
                      description: Sound devices that no job uses, on a node that takes no new jobs.
                      type: integer
                    idledSeconds:
                      default: 0
                      description: Its idled device-seconds until then.
                      type: integer
                    since:
                      description: When these numbers began to hold.
                      format: date-time
                      type: string
                  required:
                  - since
                  - faulty
                  - idled
                  type: object
                maxItems: 30
                type: array
              lostDeviceSeconds:
                default: 0
                description: Faulty and idled devices together. Until the repair has ended, this is as of the last change.
                type: integer
              lostDevices:
                default: 0
                description: The most that were faulty at once.
                type: integer
              machine:
                description: The machine's identity.
                properties:
                  devices:
                    default: 0
                    description: The accelerators that it should have.
                    type: integer
                  driver:
                    default: ''
                    description: The version of their driver.
                    maxLength: 600
                    type: string
                  image:
                    default: ''
                    description: Its machine image.
                    maxLength: 600
                    type: string
                  instanceType:
                    default: ''
                    description: Its instance type.
                    maxLength: 600
                    type: string
                  providerID:
                    default: ''
                    description: The cloud's name for the machine.
                    maxLength: 600
                    type: string
                  systemUUID:
                    default: ''
                    description: The firmware's name for it.
                    maxLength: 600
                    type: string
                  zone:
                    default: ''
                    description: Its zone.
                    maxLength: 600
                    type: string
                type: object
              message:
                default: ''
                description: What it waits for, or how it ended.
                maxLength: 600
                type: string
              nodePhase:
                default: ''
                description: The phase of the node's repair, such as Cordoned, Draining or Awaiting.
                maxLength: 600
                type: string
              phase:
                default: Waiting
                description: Waiting, Running, Succeeded, Failed or Cancelled.
                enum:
                - Waiting
                - Running
                - Succeeded
                - Failed
                - Cancelled
                type: string
              pods:
                default: []
                description: Those that held the node, or were evicted.
                items:
                  properties:
                    evicted:
                      default: false
                      description: Whether a drain took it. Otherwise it held the node.
                      type: boolean
                    name:
                      description: Its namespace and name.
                      maxLength: 600
                      type: string
                    uid:
                      description: Its metadata.uid.
                      maxLength: 600
                      type: string
                  required:
                  - name
                  - uid
                  type: object
                maxItems: 50
                type: array
              pool:
                default: ''
                description: The node's pool.
                maxLength: 600
                type: string
              reason:
                default: ''
                description: The verdict that it began with, or Requested.
                maxLength: 600
                type: string
              startedAt:
                description: When the node fell short, or the operator took the request up.
                format: date-time
                type: string
              step:
                default: ''
                description: The step that is in flight or due, or else the last.
                maxLength: 600
                type: string
              steps:
                default: []
                description: The steps so far.
                items:
                  properties:
                    endedAt:
                      description: When its outcome was seen.
                      format: date-time
                      type: string
                    message:
                      description: The provider's last error.
                      maxLength: 600
                      type: string
                    outcome:
                      description: Intended, Started, Refused, Cured, Failed or Cancelled. For a Cordon also Lifted, and for
                        a SelfTest Passed or CouldNotRun.
                      maxLength: 600
                      type: string
                    provider:
                      description: What made it.
                      maxLength: 600
                      type: string
                    startedAt:
                      description: When it was first tried.
                      format: date-time
                      type: string
                    step:
                      description: RestartPlugin, Cordon, SelfTest, Reboot or Recycle.
                      maxLength: 600
                      type: string
                  required:
                  - step
                  - outcome
                  - startedAt
                  type: object
                maxItems: 20
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool-neuron-device-plugin
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes/status
  verbs:
  - patch
  - update
- apiGroups:
  - ''
  resources:
  - nodes/proxy
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
  - update
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
rules:
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorpools
  verbs:
  - list
  - watch
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorpools/status
  - acceleratorrepairs/status
  verbs:
  - patch
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorrepairs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorrepairs
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ''
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - nvidia.com
  resources:
  - clusterpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - accelpool-neuron-device-plugin
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - delete
  - create
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - accelpool-neuron-device-plugin
  resources:
  - clusterroles
  verbs:
  - bind
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - accelpool-neuron-device-plugin
  resources:
  - clusterrolebindings
  verbs:
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool-requester
rules:
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorrepairs
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - accelpool.io
  resources:
  - acceleratorpools
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: accelpool
subjects:
- kind: ServiceAccount
  name: accelpool
  namespace: accelpool-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
  namespace: accelpool-system
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  - serviceaccounts
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - accelpool
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - create
  - delete
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
  namespace: accelpool-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: accelpool
subjects:
- kind: ServiceAccount
  name: accelpool
  namespace: accelpool-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool
  namespace: accelpool-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: accelpool
      app.kubernetes.io/name: accelpool
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: accelpool
        app.kubernetes.io/name: accelpool
        app.kubernetes.io/version: 0.1.0
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/instance: accelpool
                  app.kubernetes.io/name: accelpool
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - args:
        - run
        - --metrics-port=8080
        - --log-format=text
        - --identity=$(POD_NAME)
        - --history-retention=90d
        - --own-pod=$(POD_NAME)
        - --rbac-mode=full
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        image: accelpool:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 20
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8080
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 100m
            memory: 160Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: accelpool
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 1Mi
        name: tmp
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool-dry-run-only
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:accelpool$')
    name: by-the-operator
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  validations:
  - expression: request.dryRun || (request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':accelpool'
      && has(object.metadata.labels) && ['accelpool.io/self-test', 'accelpool.io/probe'].exists(label, label in object.metadata.labels))
    message: accelpool may create pods only as a dry run, or for a self-test or a probe in its own namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/instance: accelpool
    app.kubernetes.io/name: accelpool
    app.kubernetes.io/version: 0.1.0
  name: accelpool-dry-run-only
spec:
  policyName: accelpool-dry-run-only
  validationActions:
  - Deny
