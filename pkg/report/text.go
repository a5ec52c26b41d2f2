package report

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// lineWidth is the width of the terminal for which plans and audits are laid out.
const lineWidth = 100

// Line writes one line of text, whatever its arguments hold.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, finding.Printable(fmt.Sprintf(format, args...)))
}

// Error writes an error. Each of several goes on an indented line of its own, which cannot pass for a CI command.
func Error(w io.Writer, prefix, message string) {
	for i, line := range strings.Split(strings.TrimSpace(message), "\n") {
		if i > 0 {
			prefix = "  and: "
		}
		Line(w, "%s%s", prefix, line)
	}
}

// table aligns rows as kubectl does.
func table(w io.Writer, indent string, rows [][]string) {
	var out bytes.Buffer
	aligned := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = finding.Printable(row[i])
		}
		fmt.Fprintln(aligned, indent+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = aligned.Flush()   // into memory
	_, _ = out.WriteTo(w) // as with Fprintln, there is nowhere to report it
}

// Header writes which cluster this is, where it lives, and where its spec came from.
func (c *Cluster) Header(w io.Writer) {
	Line(w, "%s (%s)", c.FullName(), c.installedIn())
	Line(w, "  from %s", c.Source)
}

// installedIn names the installer, and the cloud and account if they are known.
func (c *Cluster) installedIn() string {
	if c.Account.Cloud == "" {
		return c.Installer
	}
	return fmt.Sprintf("%s on %s, %s", c.Installer, c.Account.Cloud, c.Account)
}

// traffic is the protocol and the ports, in words that say so if it is every port.
func (r Rule) traffic() string {
	if protocol, err := rule.ParseProtocol(r.Protocol); err == nil && r.Protocol != "" && protocol.HasPorts() {
		return rule.TrafficInWords(protocol, r.Ports)
	}
	return strings.TrimSuffix(r.Protocol+"/"+r.Ports, "/")
}

// label is the traffic, with what sets the rule apart from a plain Allow.
func (r Rule) label() string {
	label := r.traffic()
	if r.Deny {
		label = "deny " + label
	}
	if r.Egress {
		label = "egress " + label
	}
	if r.Name != "" {
		label = fmt.Sprintf("%s (%d) %s", r.Name, r.Priority, label)
	}
	return label
}

func (r Rule) described(text string) string {
	if r.Description == "" || strings.HasPrefix(r.Description, rule.Mark) {
		return text
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%q)", text, r.Description))
}

func (c Change) row() []string {
	sign := map[plan.Action]string{plan.Add: "+ ", plan.Update: "~ ", plan.Remove: "- "}[c.Action]
	switch {
	case c.Protocol == "":
		return []string{sign + "group", c.ID, c.Reason}
	case c.Was != nil && c.Was.label() != c.label():
		return []string{sign + c.label(), c.from(), "was " + c.Was.label() + " from " + c.Was.from()}
	case c.Was != nil && c.Was.Source != c.Source:
		return []string{sign + c.label(), c.from(), "was " + c.Was.from()}
	case c.Was != nil && (plan.IsGrantMark(c.Description) || plan.IsGrantMark(c.Was.Description)):
		return []string{sign + c.label(), c.from(), c.Reason}
	case c.Was != nil:
		return []string{sign + c.label(), c.from(), "its destination, source ports or text differ"}
	case c.Action == plan.Remove:
		return []string{sign + c.label(), c.from(), c.described(c.Reason)}
	}
	return []string{sign + c.label(), c.from(), c.Reason}
}

// Changes writes changes, and accepted rules, under their targets. They are in colour if w is Colored.
func Changes(w io.Writer, changes []Change, kept []Kept) {
	var targets []string
	rows := map[string][][]string{}
	add := func(target string, row []string) {
		if rows[target] == nil {
			targets = append(targets, target)
		}
		rows[target] = append(rows[target], row)
	}
	for _, c := range changes {
		add(heading(c.Target, c.TargetKind), c.row())
	}
	for _, k := range kept {
		add(heading(k.Target, k.TargetKind), []string{"= " + k.label(), k.from(), k.described("accepted")})
	}
	for _, target := range targets {
		Line(w, "  %s", target)
		var aligned strings.Builder
		table(&aligned, changeIndent, rows[target])
		writeChangeRows(w, aligned.String())
	}
}

// heading names a target, with its kind unless that is the usual one.
func heading(name string, kind rule.TargetKind) string {
	if kind == rule.SecurityGroup {
		return name
	}
	return name + " (" + string(kind) + ")"
}

// Counts is like "1 to add, 2 to remove", with the words given for add, update and remove.
func (r *Result) Counts(outcome engine.Outcome, words ...string) string {
	var parts []string
	for i, action := range []plan.Action{plan.Add, plan.Update, plan.Remove} {
		if n := r.Count(action, outcome); n > 0 || action != plan.Update {
			parts = append(parts, fmt.Sprintf("%d %s", n, words[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// GroupsTable writes every cluster's groups by role.
func (r *Result) GroupsTable(w io.Writer) {
	rows := [][]string{{"CLUSTER", "ROLE", "NAME", "ID"}}
	for _, c := range r.Clusters {
		for _, role := range slices.Sorted(maps.Keys(c.Roles)) {
			if len(c.Roles[role]) == 0 {
				rows = append(rows, []string{c.FullName(), role, "<none>", "<none>"})
			}
			for _, g := range c.Roles[role] {
				rows = append(rows, []string{c.FullName(), role, g.Name, g.ID})
			}
		}
	}
	if len(rows) > 1 {
		table(w, "", rows)
	}
}

// Describe gives a change in one line, with the description of a rule that goes.
func Describe(c plan.Change) string {
	shown := newChange(c, nil)
	row := shown.row()
	if !c.Kind.OfRule() {
		return finding.Printable(fmt.Sprintf("%s %s: %s", row[0], shown.Target, row[2]))
	}
	if c.Kind == plan.UpdateRule {
		row[2] = shown.Was.described(row[2])
	}
	return finding.Printable(fmt.Sprintf("%s from %s on %s: %s", row[0], row[1], shown.Target, row[2]))
}
