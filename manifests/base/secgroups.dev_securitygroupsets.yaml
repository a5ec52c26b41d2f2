---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: securitygroupsets.secgroups.dev
spec:
  group: secgroups.dev
  names:
    kind: SecurityGroupSet
    listKind: SecurityGroupSetList
    plural: securitygroupsets
    shortNames:
    - sgset
    singular: securitygroupset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.profile
      name: Profile
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          SecurityGroupSet declares all of a cluster's OpenStack security groups in one place.
          No controller acts on it: "kubectl secgroups sync" makes Neutron match it.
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
          spec:
            description: spec holds the groups, and who may use them.
            properties:
              features:
                additionalProperties:
                  type: boolean
                description: features are switches that a role's "when" can name.
                  They never decide which groups exist.
                type: object
              groups:
                description: 'groups are always all created. The set owns them whole:
                  an ingress rule that is not declared is removed.'
                items:
                  description: Group is one Neutron security group.
                  properties:
                    name:
                      description: name is how rules and roles refer to the group.
                        In the cloud it is named <set>_<name>, unless it is shared.
                      type: string
                    rules:
                      description: rules are what the group admits. Egress is left
                        alone unless one of them is an egress rule.
                      items:
                        description: Rule admits one kind of traffic. It needs at
                          least one source, or for egress one destination.
                        properties:
                          description:
                            description: description is written on new rules. Changing
                              it alone rewrites nothing.
                            maxLength: 255
                            type: string
                          direction:
                            description: direction is ingress unless it says egress.
                            enum:
                            - ingress
                            - egress
                            type: string
                          family:
                            description: family narrows the rule to one IP version.
                              Without it, a group is admitted over both.
                            enum:
                            - IPv4
                            - IPv6
                            type: string
                          from:
                            description: 'from lists the sources of ingress: address
                              ranges, sshAccess, kubernetesAPIAccess or nodePortAccess.'
                            items:
                              type: string
                            type: array
                          fromGroups:
                            description: fromGroups lists the groups of this set whose
                              members are admitted.
                            items:
                              type: string
                            type: array
                          icmpCode:
                            description: icmpCode narrows icmpType to one code.
                            maximum: 255
                            minimum: 0
                            type: integer
                          icmpType:
                            description: icmpType narrows icmp (IPv4) or icmpv6 to
                              one type. Without it, icmp means ICMP of both families.
                            maximum: 255
                            minimum: 0
                            type: integer
                          ports:
                            anyOf:
                            - type: integer
                            - type: string
                            description: ports is one port, such as 22, or a range,
                              such as 30000-32767. Without it, all ports match.
                            x-kubernetes-int-or-string: true
                          protocol:
                            anyOf:
                            - type: integer
                            - type: string
                            description: protocol is tcp, udp, icmp, icmpv6, any,
                              another of Neutron's names, or a number.
                            x-kubernetes-int-or-string: true
                          to:
                            description: to lists the destinations of egress, in the
                              same form as from.
                            items:
                              type: string
                            type: array
                          toGroups:
                            description: toGroups lists the groups of this set whose
                              members may be reached.
                            items:
                              type: string
                            type: array
                        required:
                        - protocol
                        type: object
                      type: array
                    shared:
                      description: |-
                        shared lets several sets declare one group, which has just this name in the cloud. They must define it alike,
                        and none of them ever deletes it.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubernetesAPIAccess:
                description: kubernetesAPIAccess lists the address ranges that rules
                  mean by "kubernetesAPIAccess". Empty admits no one.
                items:
                  type: string
                type: array
              nodePortAccess:
                description: nodePortAccess lists the address ranges that rules mean
                  by "nodePortAccess". Empty admits no one.
                items:
                  type: string
                type: array
              profile:
                description: profile stands for a ready set of groups, roles and features.
                  Those given here are added to it.
                enum:
                - tectonic
                type: string
              roles:
                additionalProperties:
                  items:
                    description: Member puts a role's hosts in a group.
                    properties:
                      group:
                        description: group names one of the set's groups.
                        type: string
                      when:
                        description: when names a feature that must be true.
                        type: string
                    required:
                    - group
                    type: object
                  type: array
                description: roles list the groups that each kind of host is in, for
                  "kubectl secgroups groups".
                type: object
              sshAccess:
                description: sshAccess lists the address ranges that rules mean by
                  "sshAccess". Empty admits no one.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
