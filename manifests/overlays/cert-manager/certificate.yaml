apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: secgroups-webhook, namespace: secgroups-system}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: secgroups-webhook, namespace: secgroups-system}
spec:
  secretName: secgroups-webhook-tls
  dnsNames: [secgroups-webhook.secgroups-system.svc]
  duration: 8760h
  issuerRef: {name: secgroups-webhook}
