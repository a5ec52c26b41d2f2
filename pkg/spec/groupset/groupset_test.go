package groupset_test

import (
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset"
)

// mark is the description of the groups of the set prod, if it has no namespace.
const mark = "managed by secgroups; set=prod"

// set returns the YAML of a set named prod. Each group is one line of YAML.
func set(groups ...string) string {
	return `
apiVersion: secgroups.dev/v1alpha1
kind: SecurityGroupSet
metadata:
  name: prod
spec:
  sshAccess: [192.0.2.0/24]
  groups:
  - ` + strings.Join(groups, "\n  - ") + "\n"
}

func inNamespace(namespace, spec string) string {
	return strings.Replace(spec, "metadata:\n", "metadata:\n  namespace: "+namespace+"\n", 1)
}

// group returns a live group with a description.
func group(name, description string, rules ...string) *rule.Target {
	live := spectest.Group(name, rules...)
	live.Description = description
	return live
}

// usedBy returns a cloud with the groups, of which the one with the given ID has a user.
func usedBy(user cloud.User, id string, groups ...*rule.Target) *cloud.Snapshot {
	snapshot := spectest.Cloud(groups...)
	snapshot.Users[id] = []cloud.User{user}
	return snapshot
}

func TestRules(t *testing.T) {
	const withSSH = `{name: web, rules: [{protocol: tcp, ports: "22", from: [sshAccess]}]}`

	spectest.Run(t, groupset.Reader, []spectest.Case{
		{
			Name:  "creates a group with its mark and its rules",
			Spec:  set(withSSH),
			Cloud: spectest.Cloud(),
			Want:  []string{"+ group prod_web: " + mark, "+ prod_web: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "removes every ingress rule that it does not declare",
			Spec:  set(withSSH),
			Cloud: spectest.Cloud(group("prod_web", mark, "tcp/22 from 192.0.2.0/24", "tcp/80 from 0.0.0.0/0")),
			Want:  []string{"- prod_web: tcp/80 from 0.0.0.0/0"},
		},
		{
			Name:  "leaves egress alone if the group declares none",
			Spec:  set("{name: web}"),
			Cloud: spectest.Cloud(group("prod_web", mark, "any to 0.0.0.0/0", "udp/53 to 192.0.2.0/24")),
		},
		{
			Name:  "removes Neutron's own egress from a new group that declares some",
			Spec:  set("{name: web, rules: [{direction: egress, protocol: any, to: [10.0.0.0/16]}]}"),
			Cloud: spectest.Cloud(),
			Want: []string{
				"+ group prod_web: " + mark,
				"+ prod_web: any to 10.0.0.0/16",
				"- prod_web: any to 0.0.0.0/0",
				"- prod_web: any to ::/0",
			},
		},
		{
			Name:  "takes a group as a source for both families",
			Spec:  set(`{name: web, rules: [{protocol: tcp, ports: "80", fromGroups: [web]}]}`),
			Cloud: spectest.Cloud(group("prod_web", mark)),
			Want:  []string{"+ prod_web: tcp/80 from group:prod_web", "+ prod_web: tcp/80 from group:prod_web (IPv6)"},
		},
		{
			Name: "creates groups that refer to each other",
			Spec: set(
				"{name: web, rules: [{protocol: any, family: IPv4, fromGroups: [db]}]}",
				"{name: db, rules: [{protocol: any, family: IPv4, fromGroups: [web]}]}",
			),
			Cloud: spectest.Cloud(),
			Want: []string{
				"+ group prod_web: " + mark,
				"+ group prod_db: " + mark,
				"+ prod_web: any from group:prod_db",
				"+ prod_db: any from group:prod_web",
			},
		},
	})
}

func TestMarks(t *testing.T) {
	spec := set("{name: web}")
	const teamMark = "managed by secgroups; set=team/prod"

	spectest.Run(t, groupset.Reader, []spectest.Case{
		{
			Name:  "puts the namespace in the mark",
			Spec:  inNamespace("team", spec),
			Cloud: spectest.Cloud(),
			Want:  []string{"+ group prod_web: " + teamMark},
		},
		{
			Name:  "a mark with no namespace matches any",
			Spec:  inNamespace("team", spec),
			Cloud: spectest.Cloud(group("prod_web", mark)),
		},
		{
			Name:  "a spec with no namespace matches any",
			Spec:  spec,
			Cloud: spectest.Cloud(group("prod_web", teamMark)),
		},
		{
			Name:    "stops at the group of a set in another namespace",
			Spec:    inNamespace("other", spec),
			Cloud:   spectest.Cloud(group("prod_web", teamMark)),
			WantErr: "team/prod",
		},
		{
			Name:    "stops at a group that it did not create",
			Spec:    spec,
			Cloud:   spectest.Cloud(group("prod_web", "made by hand")),
			WantErr: "--adopt",
		},
		{
			Name:  "adopts a group in place",
			Spec:  spec,
			Adopt: true,
			Cloud: spectest.Cloud(group("prod_web", "made by hand", "tcp/22 from 0.0.0.0/0")),
			Want:  []string{"~ group prod_web: " + mark, "- prod_web: tcp/22 from 0.0.0.0/0"},
		},
		{
			Name:    "stops at a shared group that another set defines differently",
			Spec:    set("{name: common, shared: true}"),
			Cloud:   spectest.Cloud(group("common", "managed by secgroups; shared def=000000000000 sets=staging")),
			WantErr: "staging",
		},
	})
}

func TestDeletingGroups(t *testing.T) {
	spec := set("{name: web}")
	web := group("prod_web", mark)
	old := group("prod_old", mark)

	// duplicate returns one of the groups that runs in a race have each created.
	duplicate := func(id, created string) *rule.Target {
		live := group("prod_web", mark)
		live.ID = id
		live.Created = created
		return live
	}
	older := duplicate("older", "2026-01-01T00:00:00Z")
	newer := duplicate("newer", "2026-01-01T00:00:01Z")

	spectest.Run(t, groupset.Reader, []spectest.Case{
		{
			Name:  "deletes a group that left the set",
			Spec:  spec,
			Cloud: spectest.Cloud(web, old),
			Want:  []string{"- group prod_old (id-prod_old)"},
		},
		{
			Name:  "keeps a group that a port uses",
			Spec:  spec,
			Cloud: usedBy(cloud.User{Port: "port"}, old.ID, web, old),
		},
		{
			Name:  "keeps a group that another group's rule uses",
			Spec:  spec,
			Cloud: usedBy(cloud.User{Rule: "rule", Group: "foreign"}, old.ID, web, old),
		},
		{
			Name:  "keeps a group that is shared with another project",
			Spec:  spec,
			Cloud: usedBy(cloud.User{Stranger: "another project"}, old.ID, web, old),
		},
		{
			Name:  "keeps a group that has only the set's prefix",
			Spec:  spec,
			Cloud: spectest.Cloud(web, group("prod_old", "made by hand")),
		},
		{
			Name:  "never deletes a shared group",
			Spec:  spec,
			Cloud: spectest.Cloud(web, group("common", "managed by secgroups; shared def=000000000000 sets=prod")),
		},
		{
			Name:  "keeps the older of two duplicates",
			Spec:  spec,
			Cloud: spectest.Cloud(older, newer),
			Want:  []string{"- group prod_web (newer)"},
		},
		{
			Name:  "keeps the duplicate that has a port",
			Spec:  spec,
			Cloud: usedBy(cloud.User{Port: "port"}, newer.ID, older, newer),
			Want:  []string{"- group prod_web (older)"},
		},
	})
}
