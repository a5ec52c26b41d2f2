apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: secgroups-journals, namespace: secgroups-fleet}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
