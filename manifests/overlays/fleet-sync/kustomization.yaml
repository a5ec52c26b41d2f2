# Runs "sync -A --yes" in place of diff. Every guard still stands, and the undo journals are kept on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../fleet
- journals.yaml
patches:
- target: {kind: CronJob}
  patch: |-
    - {op: replace, path: /spec/jobTemplate/spec/template/spec/containers/0/args, value: [sync, --all-namespaces, --yes]}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/env/-, value: {name: XDG_STATE_HOME, value: /state}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-, value: {name: state, mountPath: /state}}
    - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/-, value: {name: state, persistentVolumeClaim: {claimName: secgroups-journals}}}
# For the annotation secgroups.dev/last-applied.
- target: {kind: ClusterRole}
  patch: |-
    - {op: add, path: /rules/-, value: {apiGroups: [kops.k8s.io], resources: [clusters], verbs: [patch]}}
    - {op: add, path: /rules/-, value: {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters, openstackclusters], verbs: [patch]}}
    - {op: add, path: /rules/-, value: {apiGroups: [secgroups.dev], resources: [securitygroupsets], verbs: [patch]}}
