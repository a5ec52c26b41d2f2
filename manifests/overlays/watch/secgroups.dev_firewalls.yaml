---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: firewalls.secgroups.dev
spec:
  group: secgroups.dev
  names:
    kind: Firewall
    listKind: FirewallList
    plural: firewalls
    singular: firewall
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.openPorts
      name: Open
      type: string
    - jsonPath: .status.grantCount
      name: Grants
      type: integer
    - jsonPath: .status.lastCheckTime
      name: Checked
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Firewall shows the state of one cluster's firewall. "kubectl
          secgroups watch" writes it, and it has no spec.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: status is the result of the last check.
            properties:
              conditions:
                description: conditions holds Ready and Checked. Each carries the
                  generation of the cluster's object that it judged.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              findings:
                description: findings holds the worst findings that are not accepted.
                items:
                  description: Finding is one thing that is wrong.
                  properties:
                    id:
                      description: id is the kind of finding, such as world-open.
                      type: string
                    message:
                      description: message says what is wrong.
                      type: string
                  required:
                  - id
                  - message
                  type: object
                type: array
              grantCount:
                description: grantCount is the number of grants.
                type: integer
              grants:
                description: grants holds the access that ends by itself.
                items:
                  description: Grant is access that ends by itself.
                  properties:
                    by:
                      description: by is who made it.
                      type: string
                    list:
                      description: list is the access list whose ports it reaches.
                      type: string
                    reason:
                      description: reason is why.
                      type: string
                    source:
                      description: source is the range that gets in.
                      type: string
                    until:
                      description: until is when it ends.
                      format: date-time
                      type: string
                  required:
                  - list
                  - source
                  - until
                  type: object
                type: array
              lastChange:
                description: lastChange is what the watcher last wrote to the cloud.
                properties:
                  run:
                    description: run is its ID in the record.
                    type: string
                  summary:
                    description: summary says what it changed.
                    type: string
                  time:
                    description: time is when it ended.
                    format: date-time
                    type: string
                required:
                - summary
                - time
                type: object
              lastCheckTime:
                description: lastCheckTime is when the cluster was last judged. While
                  nothing changes, it is renewed every few minutes.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation of the cluster's
                  object that state is about.
                format: int64
                type: integer
              openPorts:
                description: openPorts lists the ports that admit everyone, or is
                  "none".
                type: string
              state:
                description: state is failed, refused, drifted, still-open, unverified
                  or in-sync.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
