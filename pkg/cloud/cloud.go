// Package cloud says what the rest of the program needs from a cloud. It imports no SDK; its subpackages do.
// They read snapshots and carry out steps. They compare nothing and know no installer.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// Kind is a kind of cloud.
type Kind string

// The clouds that we support.
const (
	OpenStack Kind = "OpenStack"
	AWS       Kind = "AWS"
	Azure     Kind = "Azure"
)

// Account is what a spec says about how to log in. Clusters with equal accounts share a login and their reads.
type Account struct {
	Cloud Kind `json:"cloud"`
	// Profile is a clouds.yaml entry or an AWS profile.
	Profile      string `json:"profile,omitzero"`
	Region       string `json:"region,omitzero"`
	Subscription string `json:"subscription,omitzero"`
	// Environment names an Azure cloud, such as AzureChinaCloud.
	Environment string `json:"environment,omitzero"`
	// Insecure turns off certificate checks.
	Insecure bool `json:"insecure,omitzero"`
}

// Identity is where a login really leads.
type Identity struct {
	Cloud Kind `json:"cloud"`
	// ID is that of the project, account or subscription.
	ID   string `json:"id"`
	Name string `json:"name,omitzero"`
	// Region is the region, or for Azure the Resource Manager's host.
	Region string `json:"region,omitzero"`
	// Noun is what the cloud calls an account, if it has another word for it.
	Noun string `json:"-"`
}

// Same reports whether both lead to one place. A project may be renamed.
func (i Identity) Same(o Identity) bool {
	return i.Cloud == o.Cloud && i.ID == o.ID && i.Region == o.Region
}

func (i Identity) String() string {
	text := cmp.Or(i.Noun, "account") + " " + cmp.Or(i.Name, i.ID, "of these credentials")
	if i.Region == "" {
		return text
	}
	return text + ", " + i.Region
}

// Quota is a limit that a plan could exceed.
type Quota struct {
	// What names the limit. Plans that report the same name share it.
	What string
	// Raise says how to lift the limit.
	Raise                      string
	Limit, Used, Adds, Removes int
}

// ErrConflict means that the cloud was not as we had read it, so the caller must read and plan again.
var ErrConflict = errors.New("the firewall changed meanwhile")

// ErrObstructed means that a write needs something that is missing, or removes something that is in use. Another writer
// may be the cause, but unless the next read differs, trying again is pointless.
var ErrObstructed = fmt.Errorf("%w", ErrRefused)

// ErrRefused means that the cloud turned a write down, which therefore did not happen. After any other error, it may have.
var ErrRefused = errors.New("the cloud refused")

// ErrUnsupported is the error for a write that a driver does not know.
var ErrUnsupported = fmt.Errorf("%w: secgroups has no such write for it", ErrRefused)

// Driver is a login to one account. It is safe for concurrent use.
type Driver interface {
	// Read returns everything that the query asks for, or an error. Whatever it leaves out, the snapshot names.
	Read(ctx context.Context, q Query) (*Snapshot, error)
	// Quotas returns the limits that bear on the plan's additions.
	Quotas(ctx context.Context, p plan.Plan) []Quota
	// Caller names the user or role that the login is, for the record. It is empty if the cloud does not say.
	Caller(ctx context.Context) string
	// Batches cuts a step into the parts that each take one call to Write.
	Batches(step plan.Step) []plan.Step
	// Write carries out one batch, and waits until it is in force.
	Write(ctx context.Context, batch plan.Step) error
}
