package spec

import (
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Reader is what an installer's package gives to pkg/spec/kinds.
type Reader struct {
	// Resources lists the kinds of object that it reads.
	Resources []Resource
	// Read returns its clusters among all the objects of an input.
	Read func(objects []*document.Object) []Reading
}

// Resource is a kind as an API server serves it.
type Resource struct {
	Group, Kind, Plural string
	// FormerGroup is an older spelling of the group, which files may still have.
	FormerGroup string
	// Versions are those that we read, and Outdated those that exist and that we do not.
	Versions, Outdated []string
	// Template marks a kind that stands for no live cluster, and so is not listed from an API server.
	Template bool
	// CheckOnly says why the commands that need the cloud leave this kind alone, if they do. They name its clusters
	// as not checked.
	CheckOnly string
	// For names the kinds that need this one beside them. It is empty for a kind that is a cluster itself.
	For []string
}

// Has reports whether the object is of this kind.
func (r Resource) Has(o *document.Object) bool {
	return o.Kind == r.Kind && (o.Group() == r.Group || r.FormerGroup != "" && o.Group() == r.FormerGroup)
}

// Placer turns what is in the cloud into claims. Each installer has one for each cluster, and undo has its own.
type Placer interface {
	// Query says what to read.
	Query() cloud.Query
	// FollowUp says what else to read, given the answers so far. It is asked until it names nothing new.
	FollowUp(*cloud.Snapshot) cloud.Query
	// Layout places the rules. It fails if the cloud does not have the spec's topology.
	Layout(*cloud.Snapshot, Options) (Layout, error)
}

// Installer holds what an installer would do with one cluster.
type Installer interface {
	Placer
	// Unsupported says why the cluster can be judged offline only, if that is so.
	Unsupported() error
	// Ties reports whether the cloud's own tags, marks or derived names show that a target is this cluster's. A spec
	// can name any target, and its author may be a stranger.
	Ties(*rule.Target) bool
	// Predict takes the firewall before an edit. It returns what is live once the
	// installer's controller has acted, and what the controller gets wrong.
	Predict(before Baseline) ([]*rule.Target, []finding.Finding)
}

// Baseline is a firewall that may have been live before an edit.
type Baseline struct {
	// Targets is nil for a new cluster.
	Targets []*rule.Target
	// Synced means that this is what the last sync wrote, and not the object before the edit.
	Synced bool
}

// Defaults gives an Installer the usual answers: a supported cloud, no follow-up, no target, and no controller.
type Defaults struct{}

// FollowUp implements Installer.
func (Defaults) FollowUp(*cloud.Snapshot) cloud.Query { return cloud.Query{} }

// Unsupported implements Installer.
func (Defaults) Unsupported() error { return nil }

// Ties implements Installer.
func (Defaults) Ties(*rule.Target) bool { return false }

// Predict implements Installer.
func (Defaults) Predict(before Baseline) ([]*rule.Target, []finding.Finding) {
	return before.Targets, nil
}

// Options are the user's choices that bear on ownership.
type Options struct {
	// Adopt lets a spec take over groups that it did not create.
	Adopt bool
	// Previous is the cluster's earlier spec, if the user gave one.
	Previous *Cluster
}
