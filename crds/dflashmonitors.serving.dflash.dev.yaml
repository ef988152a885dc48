# Generated from operator/dflash_operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dflashmonitors.serving.dflash.dev
spec:
  group: serving.dflash.dev
  scope: Namespaced
  names:
    kind: DFlashMonitor
    plural: dflashmonitors
    singular: dflashmonitor
    shortNames:
    - dfm
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Ready
      type: integer
      jsonPath: .status.readyReplicas
      priority: 0
    - name: Engine
      type: string
      jsonPath: .status.engine
      priority: 0
    - name: Rate
      type: number
      jsonPath: .status.acceptance.rate
      priority: 0
    - name: Length
      type: number
      jsonPath: .status.acceptance.length
      priority: 0
    - name: Template
      type: string
      jsonPath: .status.template
      priority: 0
    - name: Degraded
      type: string
      jsonPath: .status.conditions[?(@.type=="Degraded")].status
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Selector
      type: string
      jsonPath: .status.selector
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 1
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: Reports the acceptance of engines that something else owns. It only reads their /metrics.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              selector:
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 32
                    type: object
                    description: Labels that a pod must have.
                  matchExpressions:
                    items:
                      properties:
                        key:
                          description: Required. The label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: Required. In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 32
                          type: array
                          description: The values for In and NotIn.
                      type: object
                      x-kubernetes-validations:
                      - message: write values for In and NotIn, and none for Exists and DoesNotExist
                        rule: '!has(self.operator) || (has(self.values) && size(self.values) > 0) == (self.operator in [''In'',
                          ''NotIn''])'
                      - rule: has(self.key)
                        message: 'key is missing: write key: app'
                      - rule: has(self.operator)
                        message: 'operator is missing: write operator: In'
                    maxItems: 32
                    type: array
                    description: Requirements that a pod's labels must meet.
                type: object
                x-kubernetes-validations:
                - message: 'an empty selector would match every pod: write selector: {matchLabels: {app: my-vllm}}'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions)
                    > 0)
                description: Required. Selects the engines' pods, in the monitor's namespace.
              port:
                default: 8000
                description: 'The port on which the pods serve /metrics: its number, or its name in the pod.'
                maxLength: 64
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write a port's number with no quotes, such as 8000, or its name in the pod, such as http
                  rule: 'type(self) == int ? self >= 1 && self <= 65535 : size(self) <= 15 && self.matches(r''^([a-z0-9]+-)*[0-9]*[a-z][a-z0-9]*(-[a-z0-9]+)*$'')'
              guard:
                description: The acceptance that the pods must reach. A DFlashDeployment's guard can be copied here whole.
                properties:
                  minAcceptanceRate:
                    type: number
                    x-kubernetes-validations:
                    - message: 'write a fraction from 0 to 1: 10 % is 0.1'
                      rule: self >= 0.0 && self <= 1.0
                    description: Minimum share of drafted tokens that are accepted, from 0 to 1. Unset by default.
                  minAcceptanceLength:
                    default: 1.5
                    description: Minimum of 1 + accepted tokens per draft, which is comparable across block sizes. Every threshold
                      applies.
                    type: number
                    x-kubernetes-validations:
                    - message: 'write 1 or more, such as 1.5: a length is 1 + accepted tokens per draft. For a fraction, use
                        minAcceptanceRate'
                      rule: self >= 1.0
                  minSpeedup:
                    description: 'No effect: a monitor cannot measure the speed with no speculation.'
                    type: number
                  probation:
                    description: 'No effect: a monitor only reports.'
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                  confirmation:
                    description: 'No effect: a monitor only reports.'
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                  patience:
                    description: 'No effect: a monitor only reports.'
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                  retryAfter:
                    description: 'No effect: a monitor only reports.'
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                  mode:
                    description: 'No effect: a monitor always observes.'
                    maxLength: 64
                    x-kubernetes-int-or-string: true
                type: object
            type: object
            x-kubernetes-validations:
            - rule: has(self.selector)
              message: 'selector is missing: write selector: {matchLabels: {app: my-vllm}}'
            description: What to watch. The operator never writes it.
          status:
            properties:
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                type: integer
              phase:
                type: string
                description: Waiting for pods or for a first reading; Watching; or Blind, if no engine can be read.
              conditions:
                description: 'Ready: the monitor does its job, whatever it finds. Guarded: scrapes succeed. Degraded: an engine
                  drafts badly, crashes or hangs. Reconciling: it waits for its first pod or reading. Stalled: a person must
                  act.'
                items:
                  properties:
                    type:
                      description: Ready, Available, Validated, Guarded, Degraded, Reconciling, Stalled or Following.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word that scripts can match.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    lastTransitionTime:
                      description: When the condition's status last changed.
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
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              selector:
                type: string
                description: spec.selector, as kubectl get pods -l takes it.
              replicas:
                type: integer
                description: The pods that match, without those that have ended or are terminating.
              readyReplicas:
                type: integer
                description: Those of them that are ready.
              engine:
                type: string
                description: The engine that the metrics show; several are joined by commas.
              template:
                type: string
                description: 'The hash of the template that acceptance describes: one that misses a threshold, or else the
                  newest.'
              acceptance:
                properties:
                  rate:
                    description: Accepted over drafted tokens, from 0 to 1.
                    type: number
                  length:
                    description: 1 + accepted tokens per draft.
                    type: number
                  perPosition:
                    description: The share of drafts whose token was accepted, at each position of the draft.
                    items:
                      type: number
                    type: array
                  source:
                    description: Traffic for recent requests; Trial until the guard has seen one.
                    enum:
                    - Trial
                    - Traffic
                    type: string
                required:
                - rate
                - length
                - source
                type: object
                description: That template's acceptance. Refreshed at most once a minute.
              templates:
                description: The templates that have pods, and the last one before each, newest first. Figures are refreshed
                  at most once a minute.
                items:
                  properties:
                    hash:
                      description: The pods' template hash.
                      type: string
                    workload:
                      description: What owns the pods, such as Deployment/my-vllm.
                      type: string
                    since:
                      description: When its rollout began, which is when its first pod was made.
                      format: date-time
                      type: string
                    pods:
                      default: 0
                      description: Its pods, ready or not.
                      type: integer
                    engine:
                      type: string
                      description: The engine that its metrics show.
                    acceptance:
                      properties:
                        rate:
                          description: Accepted over drafted tokens, from 0 to 1.
                          type: number
                        length:
                          description: 1 + accepted tokens per draft.
                          type: number
                        perPosition:
                          description: The share of drafts whose token was accepted, at each position of the draft.
                          items:
                            type: number
                          type: array
                      required:
                      - rate
                      - length
                      type: object
                      description: Over its last requests. It is kept when the pods are gone.
                    reference:
                      properties:
                        rate:
                          description: Accepted over drafted tokens, from 0 to 1.
                          type: number
                        length:
                          description: 1 + accepted tokens per draft.
                          type: number
                        perPosition:
                          description: The share of drafts whose token was accepted, at each position of the draft.
                          items:
                            type: number
                          type: array
                      required:
                      - rate
                      - length
                      type: object
                      description: The same, once it rests on enough requests to compare the next template with.
                    breach:
                      properties:
                        reason:
                          description: The threshold that is missed, in one word.
                          type: string
                        message:
                          description: The evidence.
                          type: string
                        since:
                          description: When it was found.
                          format: date-time
                          type: string
                      required:
                      - reason
                      - message
                      - since
                      type: object
                      description: The threshold that it misses, until its traffic has recovered.
                    rollout:
                      properties:
                        previous:
                          description: The hash of the template that this one followed.
                          type: string
                        before:
                          properties:
                            rate:
                              description: Accepted over drafted tokens, from 0 to 1.
                              type: number
                            length:
                              description: 1 + accepted tokens per draft.
                              type: number
                            perPosition:
                              description: The share of drafts whose token was accepted, at each position of the draft.
                              items:
                                type: number
                              type: array
                          required:
                          - rate
                          - length
                          type: object
                          description: That template's acceptance, over its last requests before the comparison.
                        after:
                          properties:
                            rate:
                              description: Accepted over drafted tokens, from 0 to 1.
                              type: number
                            length:
                              description: 1 + accepted tokens per draft.
                              type: number
                            perPosition:
                              description: The share of drafts whose token was accepted, at each position of the draft.
                              items:
                                type: number
                              type: array
                          required:
                          - rate
                          - length
                          type: object
                          description: This template's acceptance, over its first requests.
                        fell:
                          default: false
                          description: Whether acceptance fell clearly when this rollout began.
                          type: boolean
                      required:
                      - previous
                      - before
                      - after
                      type: object
                      description: Its acceptance beside that of the workload's template before it; absent until both have
                        had enough requests.
                  required:
                  - hash
                  - workload
                  - since
                  type: object
                type: array
              notInEffect:
                items:
                  type: string
                type: array
                description: The fields of spec.guard that mean nothing to a monitor.
            type: object
            description: How well the pods draft.
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: 'spec is missing: write spec: {selector: {matchLabels: {app: my-vllm}}}'
        - rule: size(self.metadata.name) <= 63
          message: write a name of at most 63 characters
