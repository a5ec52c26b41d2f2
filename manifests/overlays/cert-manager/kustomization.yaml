# cert-manager issues the certificate. The webhook then has no rights and no token at all.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
- certificate.yaml
patches:
- target: {kind: Secret|Role|RoleBinding|ClusterRole|ClusterRoleBinding}
  patch: |-
    $patch: delete
    apiVersion: v1
    kind: Any
    metadata: {name: any}
- target: {kind: ValidatingWebhookConfiguration}
  patch: |-
    - op: add
      path: /metadata/annotations
      value: {cert-manager.io/inject-ca-from: secgroups-system/secgroups-webhook}
- target: {kind: Deployment, name: secgroups-webhook}
  patch: |-
    - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --cert-dir=/certs}
    - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: certs, mountPath: /certs, readOnly: true}}
    - {op: add, path: /spec/template/spec/volumes/-, value: {name: certs, secret: {secretName: secgroups-webhook-tls}}}
