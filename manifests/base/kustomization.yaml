# The webhook in warn mode, with its own certificate, and the SecurityGroupSet CRD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: secgroups-system
resources:
- namespace.yaml
- secgroups.dev_securitygroupsets.yaml
- certificate.yaml
- deployment.yaml
- webhook.yaml
components:
- ../images
