# A template. "make dist" renders it to dist/secgroups.yaml, with the checksums of the archives that it has just built.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: secgroups
spec:
  version: {{ .Version }}
  homepage: {{ .Repository }}
  shortDescription: Make a cluster's cloud firewall match its spec
  description: |
    Removes the firewall rules for address ranges that have left a cluster's
    spec, adds the missing ones first, and leaves other people's rules alone.
    It also shows who can really reach SSH and the API, and can undo a sync.
    For kOps on OpenStack, AWS and Azure, Cluster API on Azure and OpenStack,
    and hand-built OpenStack clusters.
  platforms:
{{- range .Archives }}
  - selector:
      matchLabels:
        os: {{ .OS }}
        arch: {{ .Arch }}
    uri: {{ $.Repository }}/releases/download/{{ $.Version }}/{{ .Name }}
    sha256: "{{ .SHA256 }}"
    bin: {{ .Binary }}
{{- end }}
