# yaml-language-server: $schema=../../../schemas/accesspolicy_v1alpha1.json
#
# An object is acted on only if a rule ties its cluster's name to its namespace. Put your own rules here.
apiVersion: secgroups.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: watch
spec:
  rules:
  - clusters: ["*.example.com"]
    namespaces: [clusters]
