apiVersion: secgroups.dev/v1alpha1
kind: SecurityGroupSet
metadata:
  name: prod
spec:
  sshAccess:
  - 198.51.100.7/32
  features:
    monitored: true
  groups:
  - name: node
    rules:
    - {protocol: tcp, ports: "22", from: [sshAccess]}
    - {protocol: tcp, ports: "9100", fromGroups: [monitor]}
  - name: monitor
  roles:
    node:
    - {group: node}
    - {group: monitor, when: monitored}
