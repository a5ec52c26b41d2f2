// Package spec says what the rest of the program needs from an installer. Its subpackages each hold all knowledge of
// one. They are pure: they read objects and snapshots, and call nothing.
package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Cluster is an object that has been read. Nothing changes it afterwards.
type Cluster struct {
	Object *document.Object
	// Parts are the other objects that were read for it, such as its groups of hosts.
	Parts []*document.Object
	Name  string
	// Alias is another name that selects the cluster, such as that of the object that owns it.
	Alias string
	// Product names the installer.
	Product  string
	Account  cloud.Account
	Settings Settings

	// Intent is the firewall that the object asks for, as far as that is known without the cloud.
	Intent []plan.Claim
	// LastLive is the firewall as it was last applied, if the place where the spec is kept vouches for that. A file does
	// not: it may have been cut short, or be a copy from any time.
	LastLive []*rule.Target
	// Findings are those that reading alone turns up.
	Findings []finding.Finding
	// Unseen holds the findings that say which rules only a read of the cloud would show.
	Unseen []finding.Finding
	// Unmanaged says why the installer's controller is leaving the cluster alone, if it is.
	Unmanaged string
	// StaleNote adds to the advice on a stale rule what the installer will not do about it.
	StaleNote string
	// RemovesGrants is set if the installer takes a grant for a stray rule.
	RemovesGrants Remover
	// Template marks an object that stands for no live cluster.
	Template bool

	Installer Installer
}

// Remover is something that removes rules which it does not know.
type Remover struct {
	Who string
	// AtOnce means that it is a controller, and does not wait for a person to run it.
	AtOnce bool
}

// Ref says which cluster is meant, and where it was read.
type Ref struct {
	Name, Namespace string
	Product         string
	Location        string
}

// Ref returns the cluster's ref.
func (c *Cluster) Ref() Ref {
	return Ref{Name: c.Name, Namespace: c.Object.Namespace(), Product: c.Product, Location: c.Object.Location}
}

// Named reports whether a name selects the cluster.
func (c *Cluster) Named(name string) bool { return c.Name == name || c.Alias == name }

// FullName is the name, with its namespace if it has one that says something.
func (r Ref) FullName() string {
	if r.Namespace == "" || r.Namespace == "default" {
		return cmp.Or(r.Name, "<unnamed>")
	}
	return r.Namespace + "/" + r.Name
}

// Firewall returns the targets as the object asks for them.
func (c *Cluster) Firewall() []*rule.Target {
	targets := make([]*rule.Target, len(c.Intent))
	for i := range c.Intent {
		targets[i] = c.Intent[i].Wanted()
	}
	return targets
}

// Digest is equal for specs that say the same, whatever their comments, the order of their keys and their status.
func (c *Cluster) Digest() string {
	lines := []string{"unmanaged " + c.Unmanaged}
	for _, o := range append([]*document.Object{c.Object}, c.Parts...) {
		content := o.Spec.Clone()
		_ = content.Canonicalize() // If it cannot be, the text counts as it stands.
		lines = append(lines, fmt.Sprintf("%s %s %s", o.Kind, o.Name(), content))
	}
	for key := range maps.Keys(c.Object.Metadata.Annotations) {
		if strings.HasPrefix(key, annotationPrefix) && key != LastApplied {
			lines = append(lines, fmt.Sprintf("%s %q", key, c.Object.Metadata.Annotations[key]))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
