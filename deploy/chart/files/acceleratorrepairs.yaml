apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acceleratorrepairs.accelpool.io
spec:
  group: accelpool.io
  scope: Cluster
  names:
    kind: AcceleratorRepair
    listKind: AcceleratorRepairList
    plural: acceleratorrepairs
    singular: acceleratorrepair
    shortNames:
    - accelrepair
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.node
    - name: Pool
      type: string
      jsonPath: .status.pool
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Step
      type: string
      jsonPath: .status.step
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Node-Phase
      type: string
      jsonPath: .status.nodePhase
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One repair of one node, from its first step until the node is back or gone. With spec.request, it also
          asks for that repair.
        properties:
          spec:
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
                properties:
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
                  bootID:
                    description: The Node's status.nodeInfo.bootID. Once the node has booted again, only a Hold still stands.
                    maxLength: 128
                    minLength: 1
                    type: string
                  reason:
                    default: ''
                    description: Why, in your words.
                    maxLength: 600
                    type: string
                  by:
                    maxLength: 256
                    type: string
                    description: Who asks. Nothing checks it, so it is shown as unverified.
                  evictAfter:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m, with no unit above h
                      rule: self.matches('^(0|([0-9]{1,6}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+)$')
                    description: 'For a Reboot or a Recycle: so long after the cordon, the node is drained as under drain.policy
                      Evict.'
                  batch:
                    maxLength: 128
                    minLength: 1
                    type: string
                    description: Requests with the same value are one rolling repair. Once one has failed, those that wait
                      are cancelled, unless its node only has the same fault as before.
                  until:
                    format: date-time
                    type: string
                    description: 'For a Hold: when it becomes overdue, and alerts. The node stays out of service.'
                  cancel:
                    default: false
                    description: Calls it off, if the provider has not been called yet, or ends a Hold. This cannot be undone.
                    type: boolean
                required:
                - step
                - bootID
                type: object
                description: Absent where the operator began the repair. Such an object is only a record.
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
            description: Which node, and what is asked for.
          status:
            properties:
              phase:
                enum:
                - Waiting
                - Running
                - Succeeded
                - Failed
                - Cancelled
                type: string
                default: Waiting
                description: Waiting, Running, Succeeded, Failed or Cancelled.
              nodePhase:
                default: ''
                description: The phase of the node's repair, such as Cordoned, Draining or Awaiting.
                maxLength: 600
                type: string
              message:
                default: ''
                description: What it waits for, or how it ended.
                maxLength: 600
                type: string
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
              step:
                default: ''
                description: The step that is in flight or due, or else the last.
                maxLength: 600
                type: string
              startedAt:
                format: date-time
                type: string
                description: When the node fell short, or the operator took the request up.
              endedAt:
                format: date-time
                type: string
                description: When it ended.
              machine:
                properties:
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
                  instanceType:
                    default: ''
                    description: Its instance type.
                    maxLength: 600
                    type: string
                  zone:
                    default: ''
                    description: Its zone.
                    maxLength: 600
                    type: string
                  image:
                    default: ''
                    description: Its machine image.
                    maxLength: 600
                    type: string
                  devices:
                    default: 0
                    description: The accelerators that it should have.
                    type: integer
                  driver:
                    default: ''
                    description: The version of their driver.
                    maxLength: 600
                    type: string
                type: object
                description: The machine's identity.
              evidence:
                default: []
                description: Verdicts, log lines, device UUIDs, conditions and test results, in the order in which they were
                  seen.
                items:
                  maxLength: 600
                  type: string
                maxItems: 20
                type: array
              steps:
                default: []
                description: The steps so far.
                items:
                  properties:
                    step:
                      description: RestartPlugin, Cordon, SelfTest, Reboot or Recycle.
                      maxLength: 600
                      type: string
                    provider:
                      maxLength: 600
                      type: string
                      description: What made it.
                    outcome:
                      description: Intended, Started, Refused, Cured, Failed or Cancelled. For a Cordon also Lifted, and for
                        a SelfTest Passed or CouldNotRun.
                      maxLength: 600
                      type: string
                    startedAt:
                      description: When it was first tried.
                      format: date-time
                      type: string
                    endedAt:
                      format: date-time
                      type: string
                      description: When its outcome was seen.
                    message:
                      maxLength: 600
                      type: string
                      description: The provider's last error.
                  required:
                  - step
                  - outcome
                  - startedAt
                  type: object
                maxItems: 20
                type: array
              pods:
                default: []
                description: Those that held the node, or were evicted.
                items:
                  properties:
                    name:
                      description: Its namespace and name.
                      maxLength: 600
                      type: string
                    uid:
                      description: Its metadata.uid.
                      maxLength: 600
                      type: string
                    evicted:
                      default: false
                      description: Whether a drain took it. Otherwise it held the node.
                      type: boolean
                  required:
                  - name
                  - uid
                  type: object
                maxItems: 50
                type: array
              accelerators:
                default: []
                description: Each device, as far as an exporter or a failed self-test has told of it.
                items:
                  properties:
                    index:
                      description: Its number on the machine.
                      maxLength: 600
                      type: string
                    uuid:
                      default: ''
                      description: Its UUID.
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
                    vbios:
                      default: ''
                      description: The version of its VBIOS.
                      maxLength: 600
                      type: string
                    figures:
                      default: ''
                      description: The exporter's figures that were not ordinary, as first seen. A reboot resets many of them.
                      maxLength: 600
                      type: string
                  required:
                  - index
                  type: object
                maxItems: 32
                type: array
              losses:
                default: []
                description: How many devices were lost to jobs, at each change.
                items:
                  properties:
                    since:
                      description: When these numbers began to hold.
                      format: date-time
                      type: string
                    faulty:
                      description: Devices that are broken.
                      type: integer
                    idled:
                      description: Sound devices that no job uses, on a node that takes no new jobs.
                      type: integer
                    faultySeconds:
                      default: 0
                      description: The repair's faulty device-seconds until then.
                      type: integer
                    idledSeconds:
                      default: 0
                      description: Its idled device-seconds until then.
                      type: integer
                  required:
                  - since
                  - faulty
                  - idled
                  type: object
                maxItems: 30
                type: array
              lostDevices:
                default: 0
                description: The most that were faulty at once.
                type: integer
              lostDeviceSeconds:
                default: 0
                description: Faulty and idled devices together. Until the repair has ended, this is as of the last change.
                type: integer
            type: object
            description: What was found and done.
        required:
        - spec
        type: object
