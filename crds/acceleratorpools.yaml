apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acceleratorpools.accelpool.io
spec:
  group: accelpool.io
  scope: Cluster
  names:
    kind: AcceleratorPool
    listKind: AcceleratorPoolList
    plural: acceleratorpools
    singular: acceleratorpool
    shortNames:
    - accelpool
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Vendor
      type: string
      jsonPath: .spec.vendor
    - name: Nodes
      type: integer
      jsonPath: .status.nodes.total
    - name: Healthy
      type: integer
      jsonPath: .status.nodes.healthy
    - name: Out
      type: integer
      jsonPath: .status.out.nodes
    - name: Expected
      type: integer
      jsonPath: .status.devices.expected
    - name: Advertised
      type: integer
      jsonPath: .status.devices.advertised
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Paused
      type: string
      jsonPath: .status.conditions[?(@.type=="Paused")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A set of nodes with GPUs or other accelerators. accelpool installs their device plugin, compares what
          each advertises with what its instance type has, and repairs those that fall short.
        properties:
          spec:
            properties:
              vendor:
                enum:
                - NVIDIA
                - Neuron
                - AMD
                - Other
                type: string
                description: Whose accelerators the pool's nodes have. Immutable. Other counts and repairs, and installs nothing.
                x-kubernetes-validations:
                - message: vendor is immutable
                  rule: self == oldSelf
              resource:
                maxLength: 317
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9][-\w.]*$
                type: string
                description: With vendor Other, the extended resource to count, such as habana.ai/gaudi.
              nodeSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                    description: Labels that a node must have.
                  matchExpressions:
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
                          items:
                            type: string
                          type: array
                          description: The values for In and NotIn.
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values is required with In and NotIn, and not allowed with Exists and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                    description: Requirements that a node's labels must all meet.
                type: object
                default: {}
                description: Which nodes belong to the pool. Empty means every node with this vendor's hardware.
              priority:
                default: 0
                description: A node that two pools select goes to the higher priority, then to a vendor that is not Other,
                  then to the first by name.
                type: integer
              dryRun:
                default: false
                description: Report verdicts and what would be done, but start nothing. The pool keeps its members, and takes
                  none from a live pool.
                type: boolean
              expected:
                properties:
                  devices:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: Physical devices on each node, in place of the catalog's count. Every node that nodeSelector
                      matches then counts as having them, so it needs a non-empty nodeSelector.
                  byInstanceType:
                    additionalProperties:
                      maximum: 4096
                      minimum: 1
                      type: integer
                    type: object
                    description: Physical devices by instance type. Wins over devices and the catalog.
                  resources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    type: object
                    description: Further minimum allocatables, such as vpc.amazonaws.com/efa or hugepages-2Mi. A network resource
                      that is not listed is compared with like nodes. 0 says that none is needed. dra.net counts DraNet's
                      RDMA cards.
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
                    type: object
                    description: The same by instance type. Each entry wins over that of resources.
                type: object
                default: {}
                description: What each node should advertise, where the built-in catalog does not say.
              plugin:
                properties:
                  image:
                    maxLength: 512
                    pattern: ^\S+$
                    type: string
                    description: The plugin's image. Unset, a new pool gets the pinned official image, and keeps it when the
                      operator is upgraded.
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
                  runtimeClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: The plugin pod's RuntimeClass. Unset, one named nvidia is used if it exists and the members
                      are k3s or RKE2.
                  kubeletRoot:
                    default: /var/lib/kubelet
                    description: The directory on the host that holds the kubelet's device-plugins directory. That does not
                      follow the kubelet's --root-dir, so set this only if your distribution has moved it.
                    maxLength: 256
                    pattern: ^/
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
                          type: string
                          description: Its value.
                        valueFrom:
                          type: object
                          description: Its source, as in a pod.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                    type: array
                  resources:
                    properties:
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        type: object
                        description: What the plugin's container reserves.
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          minimum: 0
                          pattern: ^\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        type: object
                        description: What it may use at most.
                    type: object
                    default: {}
                    description: Requests and limits for the plugin's container.
                  podTemplate:
                    properties:
                      metadata:
                        properties:
                          labels:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            maxProperties: 64
                            type: object
                            description: More labels for the pod.
                          annotations:
                            additionalProperties:
                              maxLength: 4096
                              type: string
                            maxProperties: 64
                            type: object
                            description: More annotations for the pod.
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
                        description: The pod's labels and annotations.
                      spec:
                        properties:
                          nodeName:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: string
                          nodeSelector:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          affinity:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          schedulingGates:
                            description: 'Not allowed: use the pool''s spec.nodeSelector, which alone places the plugin.'
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          tolerations:
                            description: 'Not allowed: use plugin.tolerations.'
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          runtimeClassName:
                            description: 'Not allowed: use plugin.runtimeClassName.'
                            type: string
                          serviceAccountName:
                            description: 'Not allowed: the plugin''s rights are bound to its own.'
                            type: string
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
                        description: Any other field of a pod's spec. The plugin's container is nvidia-device-plugin-ctr,
                          neuron-device-plugin or amdgpu-dp-cntr.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    description: A strategic merge patch on the plugin's pod, for labels, annotations, priority class, volumes,
                      security context and the like.
                  nvidia:
                    properties:
                      migStrategy:
                        default: none
                        description: How MIG slices are advertised. accelpool does not partition GPUs.
                        enum:
                        - none
                        - single
                        - mixed
                        type: string
                      timeSlicing:
                        properties:
                          replicas:
                            description: How many times each GPU is advertised.
                            maximum: 1024
                            minimum: 2
                            type: integer
                          rename:
                            default: false
                            description: Advertise nvidia.com/gpu.shared in place of nvidia.com/gpu.
                            type: boolean
                        required:
                        - replicas
                        type: object
                        description: Share each GPU between pods.
                      config:
                        maxLength: 16384
                        type: string
                        description: The plugin's own config file, in place of timeSlicing. MPS needs a second daemon, and
                          so mode External.
                    type: object
                    x-kubernetes-validations:
                    - message: 'config excludes timeSlicing: put the sharing in the file'
                      rule: '!has(self.config) || self.config == '''' || !has(self.timeSlicing)'
                    description: Settings for NVIDIA's plugin.
                  amd:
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
                    description: Settings for AMD's plugin.
                  mode:
                    default: Managed
                    description: Managed installs the plugin where nothing else supplies one. External installs nothing.
                    enum:
                    - Managed
                    - External
                    type: string
                  deletionPolicy:
                    default: Retain
                    description: What becomes of a running plugin when the pool is deleted or turns External, or its node
                      leaves the pool.
                    enum:
                    - Retain
                    - Delete
                    type: string
                  tolerations:
                    default:
                    - operator: Exists
                    description: 'Taints that the plugin tolerates: all, unless listed. The vendor''s defaults are added to
                      a list.'
                    items:
                      properties:
                        key:
                          type: string
                          description: The taint's key. Empty, with Exists, matches every taint.
                        operator:
                          enum:
                          - Exists
                          - Equal
                          type: string
                          description: Equal, the default, compares the value too.
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          - ''
                          type: string
                          description: The taint's effect. Empty matches all.
                        tolerationSeconds:
                          type: integer
                          description: How long a NoExecute taint is tolerated.
                      type: object
                    type: array
                  builtIn:
                    default: Auto
                    description: Auto leaves a node to the plugin that its machine image brings. Disabled says that you have
                      switched Bottlerocket's off, so that the node needs another.
                    enum:
                    - Auto
                    - Disabled
                    type: string
                type: object
                default: {}
                description: The device plugin.
              health:
                properties:
                  startupGrace:
                    default: 10m
                    description: How long after joining or booting a node may be short without being Degraded.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                  grace:
                    default: 90s
                    description: How long a shortfall must last before the first step, and a recovery before the cordon is
                      lifted. Keep it well above the 10s that a kubelet takes to report a change.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                  startupTaint:
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$
                    type: string
                    description: The key of a taint that nodes are born with. It is removed once the node is Healthy, Unknown
                      or opted out.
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
                  conditions:
                    default: []
                    description: Node conditions that mean a fault, besides the built-in ones. An entry replaces a built-in
                      one of its type.
                    items:
                      properties:
                        type:
                          description: The type of a Node condition that another detector sets.
                          maxLength: 316
                          minLength: 1
                          type: string
                        status:
                          default: 'True'
                          description: The status that means a fault.
                          enum:
                          - 'True'
                          - 'False'
                          - Unknown
                          type: string
                        reasons:
                          default: []
                          description: Only these reasons mean a fault. Empty means any.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                        for:
                          default: 0s
                          description: How long the condition must hold before it counts.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s or 1h30m, with no unit above h
                            rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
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
                      required:
                      - type
                      type: object
                    maxItems: 64
                    type: array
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
                  metrics:
                    default: []
                    description: Changes to the built-in rules for exporters' figures, and further rules.
                    items:
                      properties:
                        name:
                          description: A built-in rule to change, such as GpuHot, or the name of a new one. A new one needs
                            metrics, when and value.
                          maxLength: 63
                          pattern: ^[A-Za-z][A-Za-z0-9]*$
                          type: string
                        metrics:
                          items:
                            maxLength: 200
                            pattern: ^[A-Za-z_:][A-Za-z0-9_:]*$
                            type: string
                          maxItems: 8
                          minItems: 1
                          type: array
                          description: The names under which an exporter gives the figure.
                        when:
                          enum:
                          - AtLeast
                          - AtMost
                          - HasBits
                          - Rises
                          - BelowPeers
                          type: string
                          description: How the figure is compared with value. Rises is about the last hour. BelowPeers compares
                            the figures that are at least value with those of like nodes.
                        value:
                          maximum: 9007199254740992
                          minimum: 0
                          type: integer
                          description: The threshold, or the bits.
                        for:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s or 1h30m, with no unit above h
                            rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                          description: How long it must hold before it is a fault.
                        action:
                          enum:
                          - Ignore
                          - Warn
                          - Cordon
                          - Reboot
                          - Recycle
                          type: string
                          description: Ignore, Warn, Cordon for a fault that needs a person, or the cheapest cure. A new rule's
                            default is Warn.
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
                  selfTest:
                    properties:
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
                      image:
                        default: ''
                        description: The test's image. Empty means the operator's own.
                        maxLength: 512
                        pattern: ^\S*$
                        type: string
                      command:
                        default: []
                        description: 'A test of your own: exit 0 passes, 1 fails, and with any other it could not run. Empty
                          means the built-in test, which is for NVIDIA GPUs.'
                        items:
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                    default: {}
                    description: Proving that a node's accelerators work, by a pod that takes them all.
                type: object
                default: {}
                description: When a shortfall counts.
              remediation:
                properties:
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
                  deadlines:
                    properties:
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
                    type: object
                    default: {}
                    description: How long each step has to work.
                  maxUnhealthy:
                    default: 20%
                    description: A count, or a percentage of members rounded up. With more Degraded or under repair, nothing
                      more is cordoned or drained, except to reboot or recycle an idle node that has a healthy peer.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count of 0 or more, or a percentage from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[0-9]{1,2})%$'')'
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
                  drain:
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
                    default: {}
                    description: How a node is emptied before a reboot or recycle.
                  windows:
                    default: []
                    description: When a drain, reboot or recycle may begin. None means always. Cordons and plugin restarts
                      do not wait.
                    items:
                      properties:
                        schedule:
                          description: 'When it opens, in cron''s five fields: 0 2 * * sat.'
                          maxLength: 256
                          pattern: ^ *[^ ]+( +[^ ]+){4} *$
                          type: string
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
                  reboot:
                    properties:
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
                      cronJob:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: 'For provider Job, and for Auto where no other provider fits: a CronJob in the operator''s
                          namespace, whose template is run once with NODE_NAME, PROVIDER_ID, REPAIR_REASON and REPAIR_MESSAGE
                          set.'
                      label:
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
                        description: 'For provider NodeLabel: the label that the platform obeys.'
                    type: object
                    x-kubernetes-validations:
                    - message: cronJob is required with provider Job
                      rule: '!has(self.provider) || self.provider != ''Job'' || has(self.cronJob)'
                    - message: label is required with provider NodeLabel
                      rule: '!has(self.provider) || self.provider != ''NodeLabel'' || has(self.label)'
                    default: {}
                    description: How a node is rebooted.
                  recycle:
                    properties:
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
                      cronJob:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: 'For provider Job, and for Auto where no other provider fits: a CronJob in the operator''s
                          namespace, whose template is run once with NODE_NAME, PROVIDER_ID, REPAIR_REASON and REPAIR_MESSAGE
                          set.'
                      label:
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
                        description: 'For provider NodeLabel: the label that the platform obeys.'
                      clusterAPI:
                        properties:
                          namespace:
                            description: The namespace of the Machines.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          clusterName:
                            description: The name of this cluster's Cluster.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          kubeconfigSecret:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret in the operator's namespace, with the management cluster's kubeconfig under
                              the key value. Unset, the Machines are in this cluster.
                        required:
                        - namespace
                        - clusterName
                        type: object
                        description: 'For provider ClusterAPI: where this cluster''s Machines are.'
                    type: object
                    x-kubernetes-validations:
                    - message: cronJob is required with provider Job
                      rule: '!has(self.provider) || self.provider != ''Job'' || has(self.cronJob)'
                    - message: label is required with provider NodeLabel
                      rule: '!has(self.provider) || self.provider != ''NodeLabel'' || has(self.label)'
                    - message: clusterAPI is required with provider ClusterAPI
                      rule: '!has(self.provider) || self.provider != ''ClusterAPI'' || has(self.clusterAPI)'
                    default: {}
                    description: How a node is replaced.
                type: object
                default: {}
                description: What is done about a Degraded node.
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
            description: What the pool's nodes should have, and what may be done when they do not.
          status:
            properties:
              observedGeneration:
                default: -1
                description: The generation of the spec that this describes.
                type: integer
              nodes:
                properties:
                  total:
                    description: Members of the pool.
                    type: integer
                  healthy:
                    description: Members that advertise what they should.
                    type: integer
                  waiting:
                    description: Members that are starting, reconfiguring or not Ready.
                    type: integer
                  degraded:
                    description: Members that fall short.
                    type: integer
                  unknown:
                    description: Members whose count cannot be judged.
                    type: integer
                  ignored:
                    description: Members that are opted out, leaving or not applicable.
                    type: integer
                required:
                - total
                - healthy
                - waiting
                - degraded
                - unknown
                - ignored
                type: object
                description: Members by state.
              devices:
                properties:
                  expected:
                    description: What the members should advertise, replicas and slices included. Ignored members are left
                      out.
                    type: integer
                  advertised:
                    description: What is allocatable on them.
                    type: integer
                required:
                - expected
                - advertised
                type: object
                description: Expected against advertised devices.
              out:
                properties:
                  nodes:
                    description: Members in any state that take no new jobs, whoever has closed them. accelpool status lists
                      them.
                    type: integer
                  devices:
                    description: Their physical devices.
                    type: integer
                required:
                - nodes
                - devices
                type: object
                description: What takes no new jobs.
              plugin:
                properties:
                  image:
                    type: string
                    description: The image that new plugin pods get.
                  recommendedImage:
                    description: The official image that this release of the operator pins.
                    type: string
                  nodes:
                    description: Members that get their plugin from accelpool.
                    type: integer
                  updated:
                    description: Those of them whose pod has the current image and config.
                    type: integer
                required:
                - recommendedImage
                - nodes
                - updated
                type: object
                description: The managed plugin and its rollout.
              problems:
                items:
                  properties:
                    node:
                      description: The node's name.
                      type: string
                    reason:
                      description: The reason of its verdict.
                      type: string
                    message:
                      description: The numbers, the evidence, the fix, and how the repair stands.
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    step:
                      type: string
                      description: The step that is in flight or due, or Cordon while the node is only held.
                  required:
                  - node
                  - reason
                  - message
                  - since
                  type: object
                type: array
                description: The 20 oldest members that are Degraded or under repair.
              conditions:
                items:
                  properties:
                    type:
                      description: Ready, PluginReady, Degraded, Remediating, RemediationBlocked or RepairReady.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, in full.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
                description: Ready, PluginReady, Degraded, Remediating, RemediationBlocked and RepairReady.
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
            default: {}
            description: What the operator last saw.
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 40
          message: metadata.name must be at most 40 characters, as it goes into labels
