apiVersion: v1
kind: ServiceAccount
metadata:
  name: secgroups-webhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: secgroups-webhook
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: secgroups-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: secgroups-webhook}
    spec:
      serviceAccountName: secgroups-webhook
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: secgroups-webhook}
      containers:
      - name: webhook
        image: secgroups-webhook
        args:
        - --mode=warn
        - --port=9443
        - --status-address=:8080
        - --shutdown-delay=5s
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: https, containerPort: 9443}
        - {name: status, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: status}
          periodSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: status}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: tmp
        emptyDir: {sizeLimit: 1Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: secgroups-webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: secgroups-webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: secgroups-webhook
spec:
  selector: {app.kubernetes.io/name: secgroups-webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 8080, targetPort: status}
