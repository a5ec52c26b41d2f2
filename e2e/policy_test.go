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
