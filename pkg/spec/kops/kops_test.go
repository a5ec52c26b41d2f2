package kops_test

import (
	"fmt"
	"strings"
)

// The usual access lists. Each has a range of its own, so that a change shows which list it comes from.
const (
	sshList      = "sshAccess: [192.0.2.0/24]"
	apiList      = "kubernetesApiAccess: [198.51.100.0/24]"
	nodePortList = "nodePortAccess: [203.0.113.0/24]"
)

// cluster returns the YAML of a cluster named prod. Each field is one line of its spec.
func cluster(provider string, fields ...string) string {
	return namedCluster("prod", provider, fields...)
}

func namedCluster(name, provider string, fields ...string) string {
	const format = `
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: %s}
spec:
  cloudProvider: %s
  %s
`
	return fmt.Sprintf(format, name, provider, strings.Join(fields, "\n  "))
}

// instanceGroup returns the YAML of an InstanceGroup of prod, to be appended to the cluster's.
func instanceGroup(role string, fields ...string) string {
	const format = `---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: %s
  labels: {kops.k8s.io/cluster: prod}
spec:
  role: %s
  %s
`
	return fmt.Sprintf(format, strings.ToLower(role), role, strings.Join(fields, "\n  "))
}

// The InstanceGroups of a cluster without a bastion, and of one with.
var (
	withoutBastion = instanceGroup("Master") + instanceGroup("Node")
	withBastion    = withoutBastion + instanceGroup("Bastion")
)
