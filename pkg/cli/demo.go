package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/openstack"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

const demoSpec = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: prod.example.com
spec:
  cloudProvider: openstack
  sshAccess: [198.51.100.7/32]
  kubernetesApiAccess: [192.0.2.0/24, 198.51.100.7/32]
`

func newDemo(s streams) *cobra.Command {
	var reportPath string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a sync and an audit against a simulated cloud",
		Long: `Runs the real sync and audit against an OpenStack simulated inside this program. It uses no credentials, and
changes nothing outside but the file of --report.`,
		Example: "  kubectl secgroups demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context(), s, reportPath) },
	}
	cmd.Flags().StringVar(&reportPath, "report", "", "also write the audit as an HTML page to this new file")
	return cmd
}

func runDemo(ctx context.Context, s streams, reportPath string) error {
	sim, err := openstacksim.Start(ctx)
	if err != nil {
		return fmt.Errorf("starting the simulated cloud: %w", err)
	}
	defer sim.Close()
	sim.AddGroup("masters.prod.example.com", openstacksim.TCP(22, "0.0.0.0/0", ""), openstacksim.TCP(443, "0.0.0.0/0", ""),
		openstacksim.TCP(22, "203.0.113.9/32", "temporary, for debugging"), openstacksim.TCP(9100, "192.0.2.0/24", "monitoring"))
	sim.AddGroup("nodes.prod.example.com", openstacksim.TCP(22, "0.0.0.0/0", ""))
	connect := func(ctx context.Context, _ cloud.Account) (cloud.Driver, error) {
		return openstack.Connect(ctx, openstack.Credentials{Auth: gophercloud.AuthOptions{IdentityEndpoint: sim.AuthURL(),
			Username: openstacksim.Project, Password: openstacksim.Password, Scope: &gophercloud.AuthScope{ProjectName: openstacksim.Project}}}, time.Minute)
	}

	fmt.Fprintf(s.Out, "A simulated OpenStack has SSH and the API open to the world. The spec has been narrowed to the offices:\n\n%s", demoSpec)
	objects, err := document.Parse(strings.NewReader(demoSpec), "cluster.yaml", document.File)
	if err != nil {
		return err
	}
	newFlow := func(command string) *flow {
		fmt.Fprintf(s.Out, "\n$ kubectl secgroups %s\n", command)
		return &flow{
			streams: s,
			format:  formatFlag{Format: report.Text},
			engine:  &engine.Engine{Connect: connect, Journal: &journal.Memory{}, Now: time.Now},
			work:    engine.Specs{Source: engine.Loaded(kinds.Read(objects))},
		}
	}
	sync := newFlow("sync -f cluster.yaml --yes")
	if _, err := sync.sync(ctx, nil, journal.Author{}); err != nil {
		return err
	}
	diff := newFlow("diff -f cluster.yaml")
	if err := cmp.Or(diff.plan(ctx, nil, planView{comparing: true}), diffExits.of(diff.states())); err != nil {
		return err
	}
	fmt.Fprintln(s.Out, "\nThe monitoring rule on tcp/9100 was not ours, and is still there.")

	if err := demoAudit(ctx, s, sim, &engine.Engine{Connect: connect, Now: time.Now}, reportPath); err != nil {
		return err
	}
	fmt.Fprintln(s.Out, "\nNext, try diff or audit on a cluster of your own: they never write.")
	return nil
}
