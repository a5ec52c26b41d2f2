package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

// formula matches where a spreadsheet would start to calculate. In some countries it also splits cells at a semicolon.
var formula = regexp.MustCompile(`(^|;)([ "]*[=+\-@＝＋－＠])`)

// sheet writes rows that each end with where the report comes from, so that a row which is copied keeps that.
type sheet struct {
	out  *csv.Writer
	made Made
}

func newSheet(w io.Writer, made Made, columns ...string) *sheet {
	s := &sheet{csv.NewWriter(w), made}
	_ = s.out.Write(append(columns, "report_time", "report_by", "report_version", "report_command")) // finish reports it.
	return s
}

func (s *sheet) row(parts ...[]string) {
	cells := append(slices.Concat(parts...), s.made.When(), s.made.Actor, s.made.Version, s.made.Asked)
	for i, cell := range cells {
		cells[i] = formula.ReplaceAllString(finding.Printable(cell), "$1'$2")
	}
	_ = s.out.Write(cells) // finish reports it.
}

func (s *sheet) finish() error {
	s.out.Flush()
	return s.out.Error()
}

var (
	clusterColumns = []string{"cluster", "namespace", "cloud", "account", "region", "identity", "state"}
	ruleColumns    = []string{"target", "direction", "action", "protocol", "ports", "source", "rule", "description"}
	accessColumns  = []string{"service", "scope", "status", "sync", "spec", "from", "match", "source_name"}
)

func (r Rule) cells(target string) []string {
	direction, action := "ingress", "allow"
	if r.Egress {
		direction = "egress"
	}
	if r.Deny {
		action = "deny"
	}
	if r.Protocol == "" { // It is the group itself that changes.
		direction, action = "", ""
	}
	return []string{target, direction, action, r.Protocol, r.Ports, r.Source, cmp.Or(r.Name, r.ID), r.Description}
}

func (a Access) cells() []string {
	scope := "outside"
	switch {
	case a.inside:
		scope = "inside"
	case a.everyone:
		scope = "everyone"
	}
	entry := ""
	if a.File != "" {
		entry = a.where()
	}
	return append(a.Rule.cells(a.Target),
		a.Service, scope, string(a.Status), a.syncAction(), entry, a.From, string(a.Match), a.SourceName)
}

// CSV writes a row for each rule. The first column tells those from the rows of problems, of accepted exceptions and
// of what was not inspected, whose text is in the column "description".
func (a *Audit) CSV(w io.Writer) error {
	s := newSheet(w, a.Made, slices.Concat([]string{"record"}, clusterColumns, ruleColumns, accessColumns)...)
	noAccess := make([]string, len(accessColumns))
	notes := func(record string, cluster []string, texts ...string) {
		for _, text := range texts {
			s.row([]string{record}, cluster, Rule{Description: text}.cells(""), noAccess)
		}
	}

	for _, c := range a.WorstFirst() {
		cluster := []string{c.Name, c.Namespace, string(c.Account.Cloud), c.Account.ID, c.Account.Region, c.Evidence.Caller, string(c.State)}
		for _, row := range c.Evidence.Ways {
			s.row([]string{"rule"}, cluster, row.cells())
		}
		for _, other := range c.Evidence.Others {
			s.row([]string{"rule"}, cluster, other.cells(other.Target), noAccess)
		}
		if c.Error == "" {
			notes("problem", cluster, c.Problems()...)
		}
		notes("exception", cluster, c.Evidence.Exceptions...)
		notes("not-inspected", cluster, c.NotInspected()...)
	}

	noCluster := make([]string, len(clusterColumns))
	for _, n := range a.NotChecked {
		notes("not-inspected", noCluster, n.String())
	}
	notes("not-inspected", noCluster, NeverInspected)
	notes("summary", noCluster, a.Summary()...)
	return s.finish()
}

// String says what was not checked, and why.
func (n NotChecked) String() string {
	return strings.TrimPrefix(strings.TrimSpace(n.Kind+" "+n.Name)+" in ", " in ") + n.Location + ": " + n.Reason
}

// CSV writes a row for each change of each run. If some of the record could not be read, the last row says so.
func (h History) CSV(w io.Writer, made Made, unread error) error {
	runColumns := []string{"time", "run", "command", "actor", "reason", "version"}
	s := newSheet(w, made, slices.Concat(runColumns, clusterColumns, []string{"change"}, ruleColumns)...)
	for _, run := range h.Runs {
		about := []string{run.Time.UTC().Format(time.RFC3339), run.ID, string(run.Command), run.Actor, run.Reason, run.Version}
		for _, c := range run.Clusters {
			cluster := []string{c.Name, c.Namespace, string(c.Account.Cloud), c.Account.ID, c.Account.Region, c.Caller, c.State}
			for _, change := range c.Changes {
				s.row(about, cluster, []string{string(change.Action)}, change.cells(change.Target))
			}
		}
	}
	if unread != nil {
		blank := make([]string, len(runColumns)+len(clusterColumns))
		s.row(blank, []string{"not-inspected"}, Rule{Description: unread.Error()}.cells(""))
	}
	return s.finish()
}
