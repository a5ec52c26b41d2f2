package capz_test

import (
	"fmt"
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capz"
)

func TestAPIPort(t *testing.T) {
	const (
		office = "192.0.2.0/24"
		rules  = "spec.networkSpec.subnets[0].securityGroup.securityRules"
		owner  = "---\napiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {name: prod}\nspec: {}\n"
	)
	// The load balancer is internal, so that no case is about the nodes' way in.
	withRule := func(endpoint int, name string, port int, source string) string {
		return cluster("control-plane", sshFromOffice, allow(name, 300, port, source)) +
			fmt.Sprintf("    apiServerLB: {type: Internal}\n  controlPlaneEndpoint: {port: %d}\n", endpoint)
	}
	opened, byDefault := []string{"world-open " + rules + "[1]"}, []string{"world-open " + rules}
	unsure := []string{"unverified " + rules}

	cases := []spectest.ReviewCase{
		{Name: "a narrow rule for the endpoint's port", Spec: withRule(443, "api", 443, office)},
		{Name: "an open rule for the endpoint's port", Spec: withRule(443, "api", 443, "*"), Want: opened},
		{Name: "no rule for the endpoint's port", Spec: withRule(443, "web", 80, office), Want: byDefault},
		{Name: "the hosts may listen on the usual port", Spec: withRule(443, "api", 6443, office), Want: unsure},
		{Name: "the Cluster decides", Spec: withRule(443, "api", 443, office) + owner, Want: byDefault},
		{Name: "a new cluster with CAPZ's name for the rule", Spec: withRule(0, "allow_apiserver", 443, office)},
		{Name: "a new cluster that opens that rule", Spec: withRule(0, "allow_apiserver", 443, "*"), Want: opened},
		{Name: "a new cluster whose port is not known", Spec: withRule(0, "api", 443, office), Want: unsure},
		{Name: "a new cluster with no rule that could be the API's", Spec: withRule(0, "ssh", 22, office), Want: byDefault},
	}
	for i := range cases {
		cases[i].Place = document.APIServer
	}
	spectest.Review(t, capz.Reader, cases)
}
