package report

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

//go:embed page.html
var pageTemplate string

// maxColumns is how many sources fit side by side on paper. The rest share a column.
const maxColumns = 6

const everyoneColumn = "Everyone"

// page is an audit as the template needs it.
type page struct {
	*Audit
	Columns []string
	Rows    []gridRow
	// Logins holds each account that was read, with the identity that read it.
	Logins         []string
	NeverInspected string
}

// gridRow is one cluster against the sources.
type gridRow struct {
	*Cluster
	Anchor string
	Cells  []gridCell
	// Others holds the sources that have no column.
	Others []gridCell
}

// gridCell is what one source reaches in one cluster.
type gridCell struct {
	Source         string
	Reaches        []string
	Hole, Unlisted bool
}

// HTML writes one page that needs nothing from the network.
func (a *Audit) HTML(w io.Writer) error {
	layout, err := template.New("page").Funcs(template.FuncMap{"join": strings.Join}).Parse(pageTemplate)
	if err != nil {
		return err
	}

	p := page{Audit: a, Columns: a.columns(), NeverInspected: NeverInspected}
	for i, c := range a.WorstFirst() {
		p.Rows = append(p.Rows, newGridRow(c, fmt.Sprint("cluster-", i+1), p.Columns))
		if c.Error == "" {
			login := fmt.Sprintf("%s %s, as %s", c.Account.Cloud, c.Account, cmp.Or(c.Evidence.Caller, "an unnamed login"))
			p.Logins = appendNew(p.Logins, login)
		}
	}

	var text strings.Builder
	if err := layout.Execute(&text, p); err != nil {
		return err
	}
	// The template escapes markup. This escapes what would hide or reorder text.
	out := bufio.NewWriter(w)
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, finding.Printable(strings.TrimSuffix(line, "\n")))
	}
	return out.Flush()
}

// column is the grid's column for the access. It is empty for what the grid leaves out.
func (a Access) column() string {
	switch {
	case a.From != "":
		return a.From
	case a.inside || !a.hasPorts():
		return ""
	case a.everyone:
		return everyoneColumn
	}
	return a.from()
}

// columns returns the ranges that were asked about, or else everyone and the sources that most clusters admit.
func (a *Audit) columns() []string {
	var columns []string
	for _, from := range a.From {
		columns = append(columns, from.String())
	}
	if a.From != nil {
		return columns[:min(len(columns), maxColumns)]
	}

	admitters := map[string]int{}
	for _, c := range a.Clusters {
		seen := map[string]bool{"": true, everyoneColumn: true}
		for _, row := range c.Evidence.Ways {
			if column := row.column(); !seen[column] {
				seen[column] = true
				admitters[column]++
			}
		}
	}
	commonest := slices.SortedFunc(maps.Keys(admitters), func(x, y string) int {
		return cmp.Or(cmp.Compare(admitters[y], admitters[x]), cmp.Compare(x, y))
	})
	return append([]string{everyoneColumn}, commonest[:min(len(commonest), maxColumns-1)]...)
}

var listNames = map[plan.List]string{plan.SSH: "SSH", plan.API: "API", plan.NodePorts: "node ports"}

func newGridRow(c *Cluster, anchor string, columns []string) gridRow {
	cells := make([]gridCell, len(columns))
	places := map[string]int{}
	for i, column := range columns {
		places[column] = i
	}

	for _, a := range c.Evidence.Ways {
		column := a.column()
		if column == "" {
			continue
		}
		if _, ok := places[column]; !ok {
			places[column] = len(cells)
			cells = append(cells, gridCell{Source: column})
		}
		cells[places[column]].add(a)
	}

	others := cells[len(columns):]
	slices.SortStableFunc(others, func(a, b gridCell) int { return cmp.Or(first(a.Hole, b.Hole), first(a.Unlisted, b.Unlisted)) })
	return gridRow{Cluster: c, Anchor: anchor, Cells: cells[:len(columns)], Others: others}
}

func (cell *gridCell) add(a Access) {
	name := a.traffic()
	if a.whole && len(a.lists) > 0 {
		name = listNames[a.lists[0]]
	}
	if a.grant != "" {
		name += " (grant)"
	}
	if a.Pending {
		name = "+ " + name
	}
	switch {
	case a.hole():
		name = "!! " + name
	case a.unlisted():
		name = "! " + name
	}
	cell.Reaches = appendNew(cell.Reaches, name)
	cell.Hole = cell.Hole || a.hole()
	cell.Unlisted = cell.Unlisted || a.unlisted()
}

// FirstOthers returns as many of the sources without a column as a cell can hold, and MoreOthers counts the rest.
func (r gridRow) FirstOthers() []gridCell { return r.Others[:min(len(r.Others), 3)] }

// MoreOthers counts the sources that only the cluster's own section shows.
func (r gridRow) MoreOthers() int { return len(r.Others) - len(r.FirstOthers()) }

// HasOthers reports whether the grid needs a column for the sources that have none of their own.
func (p page) HasOthers() bool {
	return slices.ContainsFunc(p.Rows, func(r gridRow) bool { return len(r.Others) > 0 })
}

// Troubled returns the clusters that have a problem.
func (p page) Troubled() []gridRow {
	return slices.DeleteFunc(slices.Clone(p.Rows), func(r gridRow) bool { return r.Problems() == nil })
}

// HasExceptions reports whether any cluster accepts something.
func (p page) HasExceptions() bool {
	return slices.ContainsFunc(p.Rows, func(r gridRow) bool { return r.Evidence.Exceptions != nil })
}
