# Refuses new world-open, lockout and invalid-entry findings that no annotation accepts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
patches:
- target: {kind: Deployment, name: secgroups-webhook}
  patch: |-
    - {op: test, path: /spec/template/spec/containers/0/args/0, value: --mode=warn}
    - {op: replace, path: /spec/template/spec/containers/0/args/0, value: --mode=deny}
