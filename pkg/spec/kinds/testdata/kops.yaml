apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: prod.example.com
  annotations:
    secgroups.dev/require-access: 198.51.100.7/32
spec:
  cloudProvider: aws
  api:
    loadBalancer:
      type: Public
  sshAccess:
  - 198.51.100.7/32
  kubernetesApiAccess:
  - 198.51.100.7/32
  - 2001:db8::/32
  nodePortAccess:
  - 192.0.2.0/24
  kubeAPIServer:
    serviceNodePortRange: 28000-32767
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
