# The groups of a Tectonic cluster, with nothing open to the world unless an access list says so.
apiVersion: secgroups.dev/v1alpha1
kind: SecurityGroupSet
metadata:
  name: example
spec:
  sshAccess: []
  kubernetesAPIAccess: []
  nodePortAccess: []
  features:
    selfHostedEtcd: false
  groups:
  - name: default
    rules:
    - {protocol: tcp, ports: "22", from: [sshAccess]}
    - {protocol: icmp, from: [sshAccess]}
  - name: master
    rules:
    - {protocol: tcp, ports: "443", from: [kubernetesAPIAccess], fromGroups: [master, worker]}
    - {protocol: tcp, ports: "4194", fromGroups: [master, worker]}   # cAdvisor
    - {protocol: udp, ports: "4789", fromGroups: [master, worker]}   # flannel
    - {protocol: tcp, ports: "10250", fromGroups: [master, worker]}  # kubelet
    - {protocol: tcp, ports: "30000-32767", from: [nodePortAccess]}
  - name: worker
    rules:
    - {protocol: tcp, ports: "443", from: [kubernetesAPIAccess], fromGroups: [master, worker]}
    - {protocol: tcp, ports: "4194", fromGroups: [master, worker]}
    - {protocol: udp, ports: "4789", fromGroups: [master, worker]}
    - {protocol: tcp, ports: "10250", fromGroups: [master, worker]}
    - {protocol: tcp, ports: "30000-32767", from: [nodePortAccess]}
  - name: master_self_hosted_etcd
    rules:
    - {protocol: tcp, ports: "2379-2380", fromGroups: [master]}
    - {protocol: tcp, ports: "12379-12380", fromGroups: [master]}    # bootstrap etcd
  - name: etcd_group
    rules:
    - {protocol: tcp, ports: "2379-2380", fromGroups: [master, etcd_group]}
  roles:
    master:
    - {group: default}
    - {group: master}
    - {group: master_self_hosted_etcd, when: selfHostedEtcd}
    node:
    - {group: default}
    - {group: worker}
    etcd:
    - {group: default}
    - {group: etcd_group}
