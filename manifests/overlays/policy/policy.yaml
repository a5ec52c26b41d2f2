# yaml-language-server: $schema=../../../schemas/accesspolicy_v1alpha1.json
apiVersion: secgroups.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: company
spec:
  ranges:
    office: [192.0.2.0/24]
    vpn: [198.51.100.0/28]
  banned: [203.0.113.9/32]
  rules:
  - clusters: ["prod*"]
    sshAccess: {within: [vpn]}
    kubernetesApiAccess: {within: [office, vpn]}
    grants: {max: 4h}
