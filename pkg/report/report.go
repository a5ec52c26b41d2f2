// Package report renders results. Every output format is a rendering of the same values, and whatever came from a spec
// or a cloud stays text in each of them.
package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Result is the document that -o json prints. docs/json.md describes it, and its fields are public.
type Result struct {
	Clusters []*Cluster `json:"clusters"`
	// SkippedFiles counts the files that hold no cluster.
	SkippedFiles int          `json:"skippedFiles,omitzero"`
	NotChecked   []NotChecked `json:"notChecked,omitzero"`
	// Journal is the file or URL from which the run can be undone, and Run its ID.
	Journal string `json:"journal,omitzero"`
	Run     string `json:"run,omitzero"`
}

// NotChecked is a cluster, or a place that may hold one, that was not read.
type NotChecked struct {
	Kind     string `json:"kind,omitzero"`
	Name     string `json:"name,omitzero"`
	Location string `json:"source"`
	Reason   string `json:"reason"`
}

// LeftOut ends a summary with what was not checked.
func (r *Result) LeftOut() string {
	text := ""
	if len(r.NotChecked) > 0 {
		text += fmt.Sprintf("; %d not checked", len(r.NotChecked))
	}
	if r.SkippedFiles > 0 {
		text += "; " + Plural(r.SkippedFiles, "other file") + " skipped"
	}
	return text
}

// Cluster is the result for one cluster.
type Cluster struct {
	Name        string             `json:"name"`
	Namespace   string             `json:"namespace,omitzero"`
	Installer   string             `json:"installer"`
	Source      string             `json:"source"`
	Account     cloud.Identity     `json:"account,omitzero"`
	State       engine.State       `json:"state,omitzero"`
	Changes     []Change           `json:"changes"`
	Findings    []finding.Finding  `json:"findings"`
	Roles       map[string][]Group `json:"roles"`
	Access      []Access           `json:"access,omitzero"`
	Kept        []Kept             `json:"kept,omitzero"`
	Grants      []Grant            `json:"grants,omitzero"`
	Notes       []string           `json:"notes,omitzero"`
	Refusals    []policy.Refusal   `json:"refusals,omitzero"`
	Error       string             `json:"error,omitzero"`
	ErrorReason engine.Reason      `json:"errorReason,omitzero"`

	// Evidence is set by audit, for the forms that people read.
	Evidence Evidence `json:"-"`
}

// Rule is a rule as results show it.
type Rule struct {
	Protocol    string `json:"protocol"`
	Ports       string `json:"ports"`
	Source      string `json:"source"`
	Egress      bool   `json:"egress,omitzero"`
	Deny        bool   `json:"deny,omitzero"`
	Name        string `json:"name,omitzero"`
	Priority    int    `json:"priority,omitzero"`
	ID          string `json:"id,omitzero"`
	Description string `json:"description,omitzero"`
	// SourceName is the policy's name for the range that holds the source. Several are joined like their sources.
	SourceName string `json:"sourceName,omitzero"`
}

// Change is one line of a plan. Its Rule is empty if the group itself changes.
type Change struct {
	Action plan.Action `json:"action"`
	Target string      `json:"target"`
	// TargetKind is group, listener or nsg.
	TargetKind rule.TargetKind `json:"targetKind"`
	Rule
	// Was is the rule before an update.
	Was    *Rule  `json:"was,omitzero"`
	Reason string `json:"reason"`
	// Outcome is empty unless the plan was carried out.
	Outcome engine.Outcome `json:"outcome,omitzero"`
}

// Kept is a rule that stays because the user accepted it.
type Kept struct {
	Target     string          `json:"target"`
	TargetKind rule.TargetKind `json:"targetKind"`
	Rule
}

// Group is a group's name and ID.
type Group struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// NewCluster starts the result for a cluster.
func NewCluster(ref spec.Ref) *Cluster {
	return &Cluster{Name: ref.Name, Namespace: ref.Namespace, Installer: ref.Product, Source: ref.Location}
}

// ClusterWithState returns what every command that reads the cloud reports about a cluster.
func ClusterWithState(p engine.Proposal) *Cluster {
	c := NewCluster(p.Ref)
	c.Account = p.Account
	c.State = p.State
	c.Notes = p.Notes
	for _, g := range p.Grants {
		c.Grants = append(c.Grants, Grant{Grant: g})
	}
	if p.Failure != nil {
		c.Error = p.Failure.Error()
		c.ErrorReason = p.Failure.Reason
	}
	return c
}

// ClusterWithPlan returns a cluster with its plan, and what became of that.
func ClusterWithPlan(r engine.Result) *Cluster {
	c := ClusterWithState(r.Proposal)
	c.Findings = r.Findings
	c.Refusals = r.Refusals
	c.Changes = NamedChanges(r.Changes, r.Policy)
	for i, outcome := range r.Outcomes {
		c.Changes[i].Outcome = outcome
	}
	for _, kept := range r.Kept {
		c.Kept = append(c.Kept, Kept{kept.Target.Name, kept.Target.Kind, namedRule(kept.Rule, r.Policy)})
	}
	return c
}

// FullName is the name, with its namespace if it has one that says something.
func (c *Cluster) FullName() string { return spec.Ref{Name: c.Name, Namespace: c.Namespace}.FullName() }

// NewChanges returns changes as results show them.
func NewChanges(changes []plan.Change) []Change { return NamedChanges(changes, nil) }

// NamedChanges is NewChanges, with the names that a policy gives to ranges.
func NamedChanges(changes []plan.Change, p *access.Policy) []Change {
	shown := make([]Change, len(changes))
	for i, c := range changes {
		shown[i] = newChange(c, p)
	}
	return shown
}

// NewRule returns a rule as results show it.
func NewRule(r *rule.Rule) Rule {
	return Rule{
		Protocol: r.Protocol.String(), Ports: r.PortsText(), Source: r.SourceText(), Egress: r.Egress, Deny: r.Deny,
		Name: r.Name, Priority: r.Priority, ID: r.ID, Description: r.Description,
	}
}

func newChange(c plan.Change, p *access.Policy) Change {
	out := Change{Action: c.Kind.Action(), Target: c.Target.Name, TargetKind: c.Target.Kind, Reason: reasonWithGrant(c)}
	if !c.Kind.OfRule() {
		out.ID, out.Description = c.Target.ID, c.Description
		return out
	}
	out.Rule = namedRule(c.Rule(), p)
	if c.Kind == plan.UpdateRule {
		out.Was = new(namedRule(c.Before, p))
	}
	return out
}

// Flat returns a cluster's roles in the one form that Terraform's external data source reads: strings by key.
func (c *Cluster) Flat() map[string]string {
	flat := map[string]string{}
	for role, groups := range c.Roles {
		var names, ids []string
		for _, g := range groups {
			names, ids = append(names, g.Name), append(ids, g.ID)
		}
		flat[role+"_names"], flat[role+"_ids"] = strings.Join(names, ","), strings.Join(ids, ",")
	}
	return flat
}

// Count returns how many changes have the action and, unless it is empty, the outcome.
func (r *Result) Count(action plan.Action, outcome engine.Outcome) (n int) {
	for _, c := range r.Clusters {
		for _, change := range c.Changes {
			if change.Action == action && (outcome == "" || change.Outcome == outcome) {
				n++
			}
		}
	}
	return n
}

// Where returns the clusters that pass a test.
func (r *Result) Where(keep func(*Cluster) bool) []*Cluster {
	return slices.DeleteFunc(slices.Clone(r.Clusters), func(c *Cluster) bool { return !keep(c) })
}

// Plural is like "1 cluster" or "2 clusters".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
