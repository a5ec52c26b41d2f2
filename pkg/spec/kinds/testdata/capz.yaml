apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: prod
spec:
  location: eastus
  networkSpec:
    subnets:
    - name: control-plane
      role: control-plane
      securityGroup:
        securityRules:
        - name: allow_ssh
          description: Office
          priority: 2200
          direction: Inbound
          protocol: Tcp
          source: 198.51.100.7/32
          sourcePorts: "*"
          destination: "*"
          destinationPorts: "22"
        - name: allow_apiserver
          description: Offices
          priority: 2201
          direction: Inbound
          protocol: Tcp
          sources: [192.0.2.0/24, 198.51.100.7/32]
          sourcePorts: "*"
          destination: "*"
          destinationPorts: "6443"
