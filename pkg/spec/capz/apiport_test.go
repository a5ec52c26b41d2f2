package capz_test

import (
	"fmt"
	"strings"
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

func TestEditsWithAnUnknownAPIPort(t *testing.T) {
	const (
		office   = "192.0.2.0/24"
		rules    = "spec.networkSpec.subnets[0].securityGroup.securityRules"
		endpoint = "  controlPlaneEndpoint: {port: 443}\n"
	)
	withRules := func(more ...string) string {
		return cluster("control-plane", append([]string{sshFromOffice}, more...)...) +
			"    apiServerLB: {type: Internal}\n"
	}
	template := func(source string) string {
		head, fields, _ := strings.Cut(withRules(allow("api", 300, 443, source)), "spec:\n")
		return strings.Replace(head, capz.Kind, capz.TemplateKind, 1) + "spec:\n template:\n  spec:\n" +
			strings.ReplaceAll("\n"+fields, "\n", "\n  ")
	}
	narrow, open := withRules(allow("api", 300, 443, office)), withRules(allow("api", 300, 443, "*"))
	web := allow("web", 400, 80, office)
	remembered := func(spec, name string) string { return remembering(spec, "prod-controlplane-nsg", name) }

	cases := []spectest.ReviewCase{
		{Name: "a possible port opens", Previous: narrow, Spec: open,
			Want: []string{"unverified " + rules + "[1]", "not-enforced " + rules + "[1]"}},
		{Name: "it opens in a template", Previous: template(office), Spec: template("*"),
			Want: []string{"unverified spec.template." + rules + "[1]"}},
		{Name: "it was open", Previous: open, Spec: withRules(allow("api", 300, 443, "*"), web)},
		{Name: "the endpoint names an open port", Previous: open, Spec: open + endpoint,
			Want: []string{"world-open " + rules + "[1]"}},
		{Name: "the endpoint names a narrow port", Previous: narrow, Spec: narrow + endpoint},
		{Name: "the endpoint had named it", Previous: open + endpoint, Spec: open + endpoint},
		{Name: "the usual port's rule goes", Previous: withRules(allow("api", 300, 6443, office), web),
			Spec: remembered(withRules(web), "api"), Want: []string{"unverified " + rules}},
		{Name: "the rule with CAPZ's name goes", Previous: withRules(allow("allow_apiserver", 300, 443, office), web),
			Spec: remembered(withRules(web), "allow_apiserver"), Want: []string{"unverified " + rules}},
	}
	for i := range cases {
		cases[i].Place = document.APIServer
	}
	spectest.Review(t, capz.Reader, cases)
}
