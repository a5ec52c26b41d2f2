package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// Text writes the short form: a table for a fleet or for ranges, and a summary for one cluster.
func (a *Audit) Text(w io.Writer) {
	switch {
	case a.From != nil:
		a.fromText(w)
	case len(a.Clusters) > 1:
		a.fleetText(w)
	case len(a.Clusters) == 1 && a.Clusters[0].Error == "":
		a.Clusters[0].summaryText(w)
	}
}

func (a *Audit) fleetText(w io.Writer) {
	clusters := a.WorstFirst()
	rows := [][]string{{"CLUSTER", "STATE", "SSH", "API", "NODE PORTS"}}
	anyOpen := slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.alsoOpen() != nil })
	if anyOpen {
		rows[0] = append(rows[0], "ALSO OPEN")
	}
	for _, c := range clusters {
		row := []string{c.FullName(), string(c.State)}
		for _, list := range plan.Lists {
			row = append(row, c.whoReaches(list))
		}
		switch ports := c.alsoOpen(); {
		case ports != nil:
			row = append(row, firstAndCount(ports))
		case anyOpen && c.NotInspected() != nil:
			row = append(row, "unknown")
		case anyOpen:
			row = append(row, "<none>")
		}
		rows = append(rows, row)
	}
	table(w, "", rows)

	gap := "\n"
	for _, c := range clusters {
		if problems := c.Problems(); (problems != nil || c.Grants != nil) && c.Error == "" {
			fmt.Fprint(w, gap)
			gap = ""
			Line(w, "%s:", c.FullName())
			someLines(w, problems, 3)
			for _, g := range c.Grants {
				Line(w, "  %s", g.Text())
			}
		}
	}
}

func firstAndCount(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return fmt.Sprintf("%s +%d", items[0], len(items)-1)
}

// someLines writes the first few lines, and counts the rest.
func someLines(w io.Writer, lines []string, shown int) {
	if len(lines) == shown+1 {
		shown++
	}
	for _, line := range lines[:min(shown, len(lines))] {
		Line(w, "  %s", line)
	}
	if len(lines) > shown {
		Line(w, "  and %d more, which -o wide shows", len(lines)-shown)
	}
}

func (c *Cluster) stateHeader(w io.Writer) {
	Line(w, "%s (%s on %s, %s): %s", c.FullName(), c.Installer, c.Account.Cloud, c.Account, c.State)
	Line(w, "  from %s", c.Source)
}

func (c *Cluster) summaryText(w io.Writer) {
	const reachesWidth, others = 26, len("  ") + len("   not synced yet   ")
	wrapped := func(text string, width int) []string {
		return strings.Split(wordwrap.WrapString(finding.Printable(text), uint(width)), "\n")
	}

	c.stateHeader(w)
	rows := [][]string{{"REACHES", "STATUS", "FROM"}}
	for _, r := range c.Reaches() {
		left := wrapped(r.Reaches, reachesWidth)
		right := wrapped(strings.TrimSpace(strings.Join(r.Sources, ", ")+" "+r.Where), lineWidth-reachesWidth-others)
		for i := range max(len(left), len(right)) {
			rows = append(rows, []string{at(left, i), at([]string{r.Verdict}, i), cmp.Or(at(right, i), " ")})
		}
	}
	if shut := c.Shut(); shut != "" {
		rows = append(rows, []string{shut, "closed", "<none>"})
	}
	table(w, "  ", rows)
	someLines(w, c.findingLines(), 5)
}

func at(lines []string, i int) string {
	if i < len(lines) {
		return lines[i]
	}
	return ""
}

// findingLines gives the findings, those that are accepted last.
func (c *Cluster) findingLines() []string {
	var open, accepted []string
	for _, f := range c.Findings {
		if f.Accepted {
			accepted = append(accepted, f.Warning(c.Name))
		} else {
			open = append(open, f.Warning(c.Name))
		}
	}
	return append(open, accepted...)
}

func (a *Audit) fromText(w io.Writer) {
	for _, from := range a.From {
		entries := a.Entries(from)
		if entries != nil {
			Line(w, "%s gets into:", from)
		}
		for _, ofCluster := range groupInOrder(entries, func(e entry) *Cluster { return e.Cluster }) {
			rows := [][]string{{"REACHES", "MATCH", "STATUS", "WHERE"}}
			for _, e := range ofCluster {
				rows = append(rows, []string{e.Reaches, e.Through, e.Verdict, e.Where})
			}
			Line(w, "  %s", ofCluster[0].Cluster.FullName())
			table(w, "    ", rows)
		}
	}
	for _, c := range a.Clusters {
		for _, f := range c.Findings {
			Line(w, "%s", f.Warning(c.Name))
		}
	}
}

// Wide writes every cluster with every rule, the traffic inside it included.
func (a *Audit) Wide(w io.Writer) {
	for _, c := range a.WorstFirst() {
		if c.Error != "" || a.From != nil && len(c.Access)+len(c.Findings) == 0 {
			continue
		}
		c.stateHeader(w)
		rows := [][]string{{"SERVICE", "PORT", "TARGET", "SOURCE", "STATUS", "SYNC", "RULE"}}
		for _, row := range c.Evidence.Ways {
			name := cmp.Or(row.described(row.ruleName()), "<none>")
			rows = append(rows, []string{
				cmp.Or(row.Service, "<none>"), row.traffic(), row.Target, row.from(),
				string(row.Status), row.syncAction(), name,
			})
		}
		if len(rows) > 1 {
			table(w, "  ", rows)
		}
		for _, line := range c.findingLines() {
			Line(w, "  %s", line)
		}
	}
}
