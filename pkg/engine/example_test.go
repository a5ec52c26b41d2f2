package engine_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/openstack"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

const exampleSpec = `
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: prod}
spec: {cloudProvider: openstack, sshAccess: [192.0.2.0/24]}
`

// Example plans a sync, and applies just that plan. A real program would take Connect from pkg/cloud/clouds, its specs
// from pkg/source, and a record that lasts.
func Example() {
	ctx := context.Background()
	sim, err := openstacksim.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.AddGroup("masters.prod", openstacksim.TCP(22, "0.0.0.0/0", ""))
	sim.AddGroup("nodes.prod", openstacksim.TCP(22, "192.0.2.0/24", ""))

	login := openstack.Credentials{Auth: gophercloud.AuthOptions{
		IdentityEndpoint: sim.AuthURL(),
		Username:         openstacksim.Project,
		Password:         openstacksim.Password,
	}}
	e := &engine.Engine{
		Connect: func(ctx context.Context, _ cloud.Account) (cloud.Driver, error) {
			return openstack.Connect(ctx, login, time.Minute)
		},
		Journal: &journal.Memory{},
		Now:     time.Now,
	}
	objects, err := document.Parse(strings.NewReader(exampleSpec), "cluster.yaml", document.File)
	if err != nil {
		log.Fatal(err)
	}
	work := engine.Specs{Source: engine.Loaded(kinds.Read(objects))}

	proposals, err := e.Plan(ctx, work)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(proposals[0].State)
	for _, change := range proposals[0].Changes {
		fmt.Println(change.Kind, change.Target.Name, change.Rule().Meaning())
	}

	options := engine.WriteOptions{Author: journal.Author{Reason: "SSH only from the office"}}
	run, err := e.Apply(ctx, work, engine.Approve(proposals), options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Results[0].State, run.Results[0].Outcomes)
	// Output:
	// drifted
	// add-rule masters.prod allow tcp/22 from 192.0.2.0/24
	// remove-rule masters.prod allow tcp/22 from 0.0.0.0/0
	// in-sync [done done]
}
