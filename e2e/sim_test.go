//go:build !e2e

package e2e

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"secgroups.dev/kubectl-secgroups/e2e/internal/awssim"
	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
	"secgroups.dev/kubectl-secgroups/pkg/cli"
)

// The plugin is this test binary, so that the race detector covers it.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kubectl-secgroups": func() {
		ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		os.Exit(cli.Run(ctx, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
	}})
}

// The Azure simulator is the same with and without the tag, so its worlds run only here.
var worlds = []worldMaker{kopsPublicWorld, kopsOctaviaWorld, setWorld, capoWorld, kopsAWSWorld, kopsAzureWorld, capzWorld}

func newOpenStack(t testing.TB) *openStack {
	sim, err := openstacksim.Start(t.Context())
	must(t, err)
	t.Cleanup(sim.Close)
	o := connectOpenStack(t, sim.AuthURL(), openstacksim.Project, openstacksim.Password)
	o.admin, o.network = o, func() (string, string) { return "", "" } // its ports and load balancers need none
	return o
}

func newAWS(t testing.TB) *amazon {
	return connectAWS(t, awssim.Start(t).URL)
}
