package spec

import (
	"cmp"
	"errors"
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Reading is the result of reading one object.
type Reading struct {
	Cluster *Cluster
	// Err tells why the object cannot be used. Only the cluster's Object and its Ref are then certain.
	Err error
}

// Draft is a cluster while its installer reads it. It collects the findings.
type Draft struct{ *Cluster }

// NewDraft starts a cluster from an object.
func NewDraft(o *document.Object, product string) Draft {
	return Draft{&Cluster{Object: o, Name: o.Name(), Product: product}}
}

// Read reads what all kinds have, a name and our annotations, and then has the installer read the rest.
func (d Draft) Read(kind cloud.Kind, rest func() error) Reading {
	if d.Object.Err != nil {
		return Reading{d.Cluster, d.Object.Err}
	}
	if err := cmp.Or(checkName(d.Object), d.Object.CheckEntries()); err != nil {
		return Reading{d.Cluster, err}
	}
	d.Settings = readSettings(d)
	if d.Object.Place == document.APIServer {
		d.LastLive = d.Settings.LastApplied.Targets
	}
	d.Account = cloud.Account{Cloud: kind, Profile: d.Settings.Cloud}
	if err := rest(); err != nil {
		return Reading{d.Cluster, err}
	}
	return Reading{d.Cluster, checkSize(d.Cluster)}
}

// Report adds a finding about a field.
func (d Draft) Report(id finding.ID, field, format string, args ...any) {
	d.Findings = append(d.Findings, finding.New(id, field, format, args...))
}

// Range reads an address range from a field, and reports it if it is none.
func (d Draft) Range(field string, text document.Text) (rule.Source, bool) {
	p, err := rule.ParseRange(string(text))
	if err != nil && document.IsPlaceholder(string(text)) {
		err = fmt.Errorf("%.60q is a placeholder: %s", text, document.TemplateAdvice)
	}
	if err != nil {
		d.Report(finding.InvalidEntry, field, "%v", err)
		return rule.Source{}, false
	}
	return rule.From(p), true
}

// Invalid returns an error that names each invalid entry among an object's findings, or nil.
func Invalid(o *document.Object, findings []finding.Finding) error {
	var errs []error
	for _, f := range finding.Sorted(findings) {
		if f.ID == finding.InvalidEntry {
			errs = append(errs, o.Errorf(f.Field, "%s", f.Message))
		}
	}
	return errors.Join(errs...)
}

// RunFirst is the error for a cloud that does not have the spec's topology.
func (d Draft) RunFirst(format string, args ...any) error {
	return fmt.Errorf("%s; secgroups never changes the topology, so %s has to run first", fmt.Sprintf(format, args...), d.Product)
}

// Missing is the error for a target that we must write and cannot find.
func (d Draft) Missing(s *cloud.Snapshot, ref rule.Ref) error {
	where := s.Identity.String()
	if noun := s.ParentNoun; noun != "" && ref.Parent != "" {
		where = fmt.Sprintf("%s %q of %s", noun, ref.Parent, where)
	}
	return fmt.Errorf("%s %q does not exist in %s; if that is the right place, %s has to run first",
		ref.Kind, ref.Name, where, d.Product)
}

// Require returns the one target of that name.
func (d Draft) Require(s *cloud.Snapshot, ref rule.Ref) (*rule.Target, error) {
	t, err := s.Find(ref)
	if t == nil && err == nil {
		return nil, d.Missing(s, ref)
	}
	return t, err
}
