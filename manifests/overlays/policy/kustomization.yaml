# Deny mode, with the AccessPolicy in policy.yaml. Put your own there before you apply this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../deny
configMapGenerator:
- name: secgroups-policy
  namespace: secgroups-system
  files: [policy.yaml]
  # The webhook reloads the file. A new name for each edit would restart it, and lose the last good policy.
  options: {disableNameSuffixHash: true}
patches:
- target: {kind: Deployment, name: secgroups-webhook}
  patch: |-
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --policy=/etc/secgroups/policy.yaml
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: policy, mountPath: /etc/secgroups, readOnly: true}
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: policy, configMap: {name: secgroups-policy}}
