# Runs "diff -A" every hour. It does not need the webhook, and has a namespace of its own so that the webhook cannot
# read its cloud credentials.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: secgroups-fleet
resources:
- cronjob.yaml
components:
- ../../images
