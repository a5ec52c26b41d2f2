package e2e

import (
	"strings"
	"testing"
)

// outsider is a range that no policy of these tests allows.
const outsider = "198.18.7.0/24"

// accessPolicy returns a policy that names two ranges, and has one rule for all clusters.
func accessPolicy(rule string) string {
	return "apiVersion: secgroups.dev/v1alpha1\nkind: AccessPolicy\nspec:\n" +
		"  ranges: {office: [" + office + "], branch: [" + branch + "]}\n  rules:\n  - " + rule + "\n"
}

func within(names string) string {
	bound := "{within: [" + names + "]}"
	return accessPolicy(`{clusters: ["*prod*"], sshAccess: ` + bound + ", kubernetesApiAccess: " + bound + "}")
}

func (u *user) policy(text string) string { return "--policy=" + u.write("policy.yaml", text) }

func TestPolicyStopsOnlyAdditions(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office, branch))
		policy := w.policy(within("office"))

		t.Log("the forbidden range is not added, and the hole is closed")
		mixed := w.spec(both(office, outsider))
		w.onSpec("check", mixed, policy).exits(1).says(outsider, "beyond the policy")
		w.onSpec("sync", mixed, policy, "--dry-run").exits(2)
		w.onSpec("sync", mixed, policy, "--allow-world").exits(2).endsIn("refused").says(`"guard": "policy"`)
		w.matches(both(office))

		t.Log("undo does not open it again")
		w.run(2, "undo", "--yes", policy).says(branch, "it is not added")
		w.matches(both(office))

		t.Log("a list is not emptied for the sake of a forbidden range")
		w.onSpec("sync", w.spec(both(outsider)), policy, "--allow-lockout").exits(2).endsIn("refused")
		w.matches(both(office))

		t.Log("an allowed range is added beside a forbidden one")
		w.onSpec("sync", w.spec(both(branch, outsider)), w.policy(within("office, branch"))).exits(2).
			says(`"sourceName": "branch"`)
		w.matches(both(branch))
	})
}

func TestPolicyKeepsNoHoleOpen(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(anyone))
		policy := w.policy(within("office"))
		forbidden := w.spec(both(outsider))

		unchanged(t, w.proxy, func() { w.onSpec("sync", forbidden, policy).exits(2).says(`"guard": "lockout"`) })
		w.onSpec("sync", forbidden, policy, "--allow-lockout").exits(2).endsIn("refused").omits("old rules stay", `"guard": "lockout"`)
		w.matches(both())
		for _, p := range w.api {
			if p.traffic == "listener" && len(sources(w.state(), p.target, p.traffic)) == 0 {
				t.Errorf("%v is empty, and so admits everyone", p)
			}
		}

		t.Log("a second sync has nothing to write, and gives each reason once")
		unchanged(t, w.proxy, func() {
			output := w.run(2, "sync", "-f", w.write("cluster.yaml", forbidden), "--yes", policy).output()
			warnings := strings.Count(output, "it is not added [policy]")
			equal(t, "once each", warnings > 0 && strings.Count(output, "it is not added") == warnings, true)
		})
	})
}

func TestPolicyFindsASetsAPI(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	policy := o.policy(within("office"))
	from := func(source string) string {
		rules := "[{protocol: tcp, ports: 443, from: [" + source + "]}]"
		return setSpec("prod", lists{api: []string{office}}, "  groups: [{name: front, rules: "+rules+"}]\n")
	}
	o.sync(0, from("kubernetesAPIAccess"), policy)

	o.onSpec("check", from(outsider), policy).exits(1).says("opens the API beyond the policy")
	o.sync(2, from(outsider), policy).says("it is not added")
	o.admits("prod_front", "tcp/443", office)

	t.Log("with no policy the port is the author's, and the API is not called closed")
	o.sync(0, from(outsider))
	o.run(1, "audit", "-f", "cluster.yaml", policy).says("opens the API beyond the policy", "SSH, node ports")
}

func TestPolicyPinsTheAccount(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office))
		edited := w.spec(both(branch))
		wrong := w.policy(accessPolicy("account: another"))
		refused := w.onSpec("sync", edited, wrong).exits(2).endsIn("refused").says("account another")
		account := refused.onlyCluster().Account
		w.run(2, "undo", "--yes", wrong).says("account another")
		w.matches(both(office))

		w.onSpec("sync", edited, w.policy(accessPolicy(`account: "`+account.ID+`"`))).exitsOneOf(0, 3)
		w.matches(both(branch))
	})
}

func TestPolicyOnNamespacesAndReports(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	spec := public(both(office, branch))
	inNamespace := func(name string) string {
		return strings.Replace(kopsSpec(prod, "openstack", both(office)), "name: ", "namespace: "+name+"\n  name: ", 1)
	}

	tied := o.policy(accessPolicy("namespaces: [platform]"))
	unchanged(t, o.proxy, func() {
		o.onSpec("sync", inNamespace("team"), tied).exits(2).endsIn("refused").says("only from namespace platform")
	})
	file := o.write("cluster.yaml", spec)
	o.run(1, "diff", "-f", file, tied).says(office + " (office)")
	o.run(1, "diff", "-f", file, tied, "-o", "markdown").says(office + " (office)")
	o.sync(0, spec, tied)

	t.Log("a live rule that breaks a later policy is reported")
	o.policy(within("office"))
	u := o.with("SECGROUPS_POLICY=policy.yaml")
	u.onSpec("diff", spec).exits(3).endsIn("still-open")
	for _, format := range []string{"text", "wide", "html"} {
		u.run(1, "audit", "-f", file, "-o", format).says(office+" (office)", branch+" opens SSH beyond the policy")
	}
	u.run(1, "audit", "-f", file, "-o", "csv").says("source_name", ",office,")

	t.Log("a slip never means that there is no policy")
	u.run(2, "sync", "-f", file, "--yes", "--policy=").says("the file name is empty")
	u.run(2, "diff", "-f", file, "--policy=gone.yaml", "-o", "markdown").says("gone.yaml")
	o.with("SECGROUPS_POLICY=").run(2, "check", "-f", file).says("set and empty")
}
