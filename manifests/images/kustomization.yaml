# The one place that names the images. "make images" tags what it builds with these names.
# Nothing is published yet, so put your own registry here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
- name: secgroups-webhook
  newName: registry.example.com/secgroups/webhook
  newTag: v0.1.0
- name: kubectl-secgroups
  newName: registry.example.com/secgroups/plugin
  newTag: v0.1.0
