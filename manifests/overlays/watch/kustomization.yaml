# Runs "watch -A", which only reports until you change --enforce in watcher.yaml. It does not need the webhook, and has
# a namespace of its own so that the webhook cannot read its cloud credentials.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: secgroups-watch
resources:
- secgroups.dev_firewalls.yaml
- rbac.yaml
- watcher.yaml
components:
- ../../images
configMapGenerator:
- name: secgroups-policy
  files: [policy.yaml]
  # The watcher reloads the file. A new name for each edit would restart it, and lose the last good policy.
  options: {disableNameSuffixHash: true}
