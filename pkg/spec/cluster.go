// Package spec says what the rest of the program needs from an installer. Its subpackages each hold all knowledge of
// one. They are pure: they read objects and snapshots, and call nothing.
package spec

import (
	"errors"
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Cluster is an object that has been read.
type Cluster struct {
	Object *document.Object
	Name   string
	// Alias is another name that selects the cluster: that of the owning Cluster API object.
	Alias string
	// Product names the installer.
	Product  string
	Account  cloud.Account
	Settings Settings

	// Intent is the firewall that the object asks for, as far as that is known without the cloud.
	Intent []plan.Claim
	// Findings are those that reading alone turns up.
	Findings []finding.Finding
	// Unmanaged says why the installer's controller is leaving the cluster alone, if it is.
	Unmanaged string
	// StaleNote adds to the advice on a stale rule what the installer will not do about it.
	StaleNote string
	// Template marks an object that stands for no live cluster.
	Template bool

	Installer Installer
	// Err tells why the object cannot be used. Only Object and Name are then certain.
	Err error
}

// Installer turns what is in the cloud into claims for one cluster.
type Installer interface {
	// Query says what to read.
	Query() cloud.Query
	// FollowUp says what else to read, given the answer. It is usually nothing.
	FollowUp(*cloud.Snapshot) cloud.Query
	// Layout places the spec's rules. It fails if the cloud does not have the spec's topology.
	Layout(*cloud.Snapshot, Options) (Layout, error)
	// Predict predicts an edit: given the firewall before it, which is nil for a new cluster, it returns what is live
	// once the installer's controller has acted, and what the controller gets wrong.
	Predict(before []*rule.Target) ([]*rule.Target, []finding.Finding)
}

// Defaults gives an Installer the usual answers: no follow-up, and no controller.
type Defaults struct{}

// FollowUp implements Installer.
func (Defaults) FollowUp(*cloud.Snapshot) cloud.Query { return cloud.Query{} }

// Predict implements Installer.
func (Defaults) Predict(before []*rule.Target) ([]*rule.Target, []finding.Finding) {
	return before, nil
}

// Options are the user's flags that bear on ownership.
type Options struct {
	// Adopt lets a set take over groups that it did not create.
	Adopt bool
	// Previous is the cluster's earlier spec, if the user gave one.
	Previous *Cluster
}

// Layout is where a cluster's rules go in the cloud as it is.
type Layout struct {
	Claims []plan.Claim
	// Roles lists the groups that a host of each role is in.
	Roles    map[string][]*rule.Target
	Findings []finding.Finding
	Notes    []string
	// LeftBehind holds groups that the installer made and no longer looks at.
	LeftBehind []*rule.Target
}

// AddRole adds the targets that exist to a role.
func (l *Layout) AddRole(role string, targets ...*rule.Target) {
	if l.Roles == nil {
		l.Roles = map[string][]*rule.Target{}
	}
	for _, t := range targets {
		if t != nil {
			l.Roles[role] = append(l.Roles[role], t)
		}
	}
}

// New starts a cluster from what all kinds have: a name and our annotations.
func New(o *document.Object, product string, kind cloud.Kind) *Cluster {
	c := &Cluster{Object: o, Name: o.Name(), Product: product, Err: o.Err}
	if c.Err == nil {
		c.Err = checkName(o)
	}
	if c.Err == nil {
		c.Settings = readSettings(c)
		c.Account = cloud.Account{Cloud: kind, Profile: c.Settings.Cloud}
	}
	return c
}

// Report adds a finding about a field.
func (c *Cluster) Report(id finding.ID, field, format string, args ...any) {
	c.Findings = append(c.Findings, finding.Finding{ID: id, Field: field, Message: fmt.Sprintf(format, args...)})
}

// Range reads an address range from a field, and reports it if it is none.
func (c *Cluster) Range(field string, text document.Text) (rule.Source, bool) {
	p, err := rule.ParseRange(string(text))
	if err != nil {
		c.Report(finding.InvalidEntry, field, "%v", err)
		return rule.Source{}, false
	}
	return rule.From(p), true
}

// Invalid returns an error that names each invalid entry among the findings, or nil.
func (c *Cluster) Invalid(findings []finding.Finding) error {
	var errs []error
	for _, f := range finding.Sorted(findings) {
		if f.ID == finding.InvalidEntry {
			errs = append(errs, c.Object.Errorf(f.Field, "%s", f.Message))
		}
	}
	return errors.Join(errs...)
}

// Firewall returns the targets as the object asks for them.
func (c *Cluster) Firewall() []*rule.Target {
	targets := make([]*rule.Target, len(c.Intent))
	for i := range c.Intent {
		targets[i] = c.Intent[i].Wanted()
	}
	return targets
}

// Description is what we write on the cluster's rules, where the installer leaves that to us.
func (c *Cluster) Description() string {
	const maxName = 200 // names are ASCII
	return rule.Mark + " (" + c.Name[:min(len(c.Name), maxName)] + ")"
}

// RunFirst is the error for a cloud that does not have the spec's topology.
func (c *Cluster) RunFirst(format string, args ...any) error {
	return fmt.Errorf("%s; secgroups never changes the topology, so %s has to run first", fmt.Sprintf(format, args...), c.Product)
}

// Missing is the error for a target that we must write and cannot find.
func (c *Cluster) Missing(s *cloud.Snapshot, ref rule.Ref) error {
	where := ""
	if ref.Kind == rule.NSG {
		where = fmt.Sprintf("resource group %q of ", ref.Parent)
	}
	return fmt.Errorf("%s %q does not exist in %s%s; if that is the right place, %s has to run first",
		ref.Kind, ref.Name, where, s.Identity, c.Product)
}

// Require returns the one target of that name.
func (c *Cluster) Require(s *cloud.Snapshot, ref rule.Ref) (*rule.Target, error) {
	t, err := s.Find(ref)
	if t == nil && err == nil {
		err = c.Missing(s, ref)
	}
	return t, err
}

// Group returns the ref of a Neutron or EC2 group.
func Group(name string) rule.Ref { return rule.Ref{Kind: rule.SecurityGroup, Name: name} }
