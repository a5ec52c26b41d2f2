apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: prod
  annotations:
    secgroups.dev/allow-world: "6443"
spec:
  apiServer:
    managedLoadBalancer:
      allowedCIDRs:
      - 192.0.2.0/24
  managedSecurityGroups:
    clusterNodesSecurityGroupRules:
    - name: ssh
      direction: ingress
      etherType: IPv4
      protocol: tcp
      portRangeMin: 22
      portRangeMax: 22
      remoteIPPrefix: 198.51.100.7/32
