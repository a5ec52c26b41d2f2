apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: secgroups-webhook
webhooks:
- name: validate.secgroups.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  # A webhook that is down must never block an edit.
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {name: secgroups-webhook, namespace: secgroups-system, path: /validate}
  rules:
  - apiGroups: [kops.k8s.io]
    apiVersions: [v1alpha2, v1alpha3]
    resources: [clusters]
    operations: [CREATE, UPDATE]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    apiVersions: [v1beta1]
    resources: [azureclusters, azureclustertemplates]
    operations: [CREATE, UPDATE]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    apiVersions: [v1beta1, v1beta2]
    resources: [openstackclusters, openstackclustertemplates]
    operations: [CREATE, UPDATE]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    resources: [awsclusters, awsclustertemplates]
    operations: [CREATE, UPDATE]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    resources: [awsmanagedcontrolplanes, awsmanagedcontrolplanetemplates]
    operations: [CREATE, UPDATE]
  - apiGroups: [secgroups.dev]
    apiVersions: [v1alpha1]
    resources: [securitygroupsets]
    operations: [CREATE, UPDATE]
