apiVersion: v1
kind: ServiceAccount
metadata:
  name: secgroups-watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secgroups-watch
rules:
# Patching is for the annotation secgroups.dev/last-applied.
- {apiGroups: [kops.k8s.io], resources: [clusters], verbs: [list, watch, patch]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters, openstackclusters], verbs: [list, watch, patch]}
- {apiGroups: [secgroups.dev], resources: [securitygroupsets], verbs: [list, watch, patch]}
- {apiGroups: [kops.k8s.io], resources: [instancegroups], verbs: [list, watch]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list, watch]}
- {apiGroups: [secgroups.dev], resources: [firewalls], verbs: [get, list, create, patch]}
- {apiGroups: [secgroups.dev], resources: [firewalls/status], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secgroups-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: secgroups-watch}
subjects:
- {kind: ServiceAccount, name: secgroups-watch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: secgroups-watch
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
# A cluster from a state store has its Firewall here, with no owner to take it away.
- {apiGroups: [secgroups.dev], resources: [firewalls], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: secgroups-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: secgroups-watch}
subjects:
- {kind: ServiceAccount, name: secgroups-watch}
---
# Whoever may view a namespace may see its Firewalls.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secgroups-firewall-viewer
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [secgroups.dev], resources: [firewalls], verbs: [get, list, watch]}
