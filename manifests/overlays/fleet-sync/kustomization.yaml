# Runs "sync -A --yes" in place of diff, for the clusters that policy.yaml ties to their namespaces. Every guard still
# stands, and the record is kept on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../fleet
- journals.yaml
configMapGenerator:
- name: secgroups-policy
  namespace: secgroups-fleet
  files: [policy.yaml]
  options: {disableNameSuffixHash: true}
patches:
- target: {kind: CronJob}
  patch: |-
    - {op: replace, path: /spec/jobTemplate/spec/template/spec/containers/0/args, value: [sync, --all-namespaces, --yes]}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/env/-, value: {name: SECGROUPS_POLICY, value: /etc/secgroups-policy/policy.yaml}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-, value: {name: policy, mountPath: /etc/secgroups-policy, readOnly: true}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/-, value: {name: policy, configMap: {name: secgroups-policy}}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/env/-, value: {name: XDG_STATE_HOME, value: /state}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-, value: {name: state, mountPath: /state}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/-, value: {name: state, persistentVolumeClaim: {claimName: secgroups-journals}}}
# For the annotation secgroups.dev/last-applied.
- target: {kind: ClusterRole}
  patch: |-
    - {op: add, path: /rules/-, value: {apiGroups: [kops.k8s.io], resources: [clusters], verbs: [patch]}}
    - {op: add, path: /rules/-, value: {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters, openstackclusters], verbs: [patch]}}
    - {op: add, path: /rules/-, value: {apiGroups: [secgroups.dev], resources: [securitygroupsets], verbs: [patch]}}
