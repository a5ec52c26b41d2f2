apiVersion: v1
kind: Namespace
metadata:
  name: secgroups-fleet
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: secgroups-fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secgroups-fleet
rules:
- {apiGroups: [kops.k8s.io], resources: [clusters, instancegroups], verbs: [list]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureclusters, openstackclusters], verbs: [list]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list]}
- {apiGroups: [secgroups.dev], resources: [securitygroupsets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secgroups-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: secgroups-fleet}
subjects:
- {kind: ServiceAccount, name: secgroups-fleet}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: secgroups-fleet
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Drift (exit 1) and a port that is still open (exit 3) fail the Job, so that you can alert on it.
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: secgroups-fleet
          restartPolicy: Never
          nodeSelector: {kubernetes.io/os: linux}
          securityContext:
            runAsNonRoot: true
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: secgroups
            image: kubectl-secgroups
            args: [diff, --all-namespaces]
            # The clouds' usual variables, such as OS_AUTH_URL or AWS_ACCESS_KEY_ID.
            envFrom:
            - secretRef: {name: secgroups-env, optional: true}
            env:
            - {name: OS_CLIENT_CONFIG_FILE, value: /etc/secgroups/clouds.yaml}
            resources:
              requests: {cpu: 50m, memory: 128Mi}
              limits: {memory: 512Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: files, mountPath: /etc/secgroups, readOnly: true}
          volumes:
          # Files such as clouds.yaml or a private CA.
          - name: files
            secret: {secretName: secgroups-files, optional: true}
