apiVersion: v1
kind: Namespace
metadata:
  name: secgroups-watch
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# A StatefulSet gives each replica a volume for its record. Replicas on two nodes could not share an ordinary one.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: secgroups-watch
spec:
  replicas: 2
  serviceName: secgroups-watch
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: secgroups-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: secgroups-watch}
    spec:
      serviceAccountName: secgroups-watch
      nodeSelector: {kubernetes.io/os: linux}
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: secgroups-watch}
      containers:
      - name: watch
        image: kubectl-secgroups
        args:
        - watch
        - --enforce=none
        - --all-namespaces
        - --policy=/etc/secgroups-policy/policy.yaml
        - --leader-elect
        - --listen=:8080
        # The clouds' usual variables, such as OS_AUTH_URL or AWS_ACCESS_KEY_ID, and SECGROUPS_JOURNAL for one record.
        envFrom:
        - secretRef: {name: secgroups-env, optional: true}
        env:
        - {name: OS_CLIENT_CONFIG_FILE, value: /etc/secgroups/clouds.yaml}
        - {name: XDG_STATE_HOME, value: /state}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: files, mountPath: /etc/secgroups, readOnly: true}
        - {name: policy, mountPath: /etc/secgroups-policy, readOnly: true}
        - {name: record, mountPath: /state}
      volumes:
      # Files such as clouds.yaml or a private CA.
      - name: files
        secret: {secretName: secgroups-files, optional: true}
      - name: policy
        configMap: {name: secgroups-policy}
  volumeClaimTemplates:
  - metadata: {name: record}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: secgroups-watch
  labels: {app.kubernetes.io/name: secgroups-watch}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: secgroups-watch}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
