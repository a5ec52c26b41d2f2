# All that the webhook may do is keep its certificate. cert-controller watches without a name, so list and watch
# cannot be narrowed further; the namespace should hold no other Secret.
apiVersion: v1
kind: Secret
metadata:
  name: secgroups-webhook-cert
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: secgroups-webhook
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [secgroups-webhook-cert]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: secgroups-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: secgroups-webhook}
subjects:
- {kind: ServiceAccount, name: secgroups-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secgroups-webhook
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [secgroups-webhook]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secgroups-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: secgroups-webhook}
subjects:
- {kind: ServiceAccount, name: secgroups-webhook}
