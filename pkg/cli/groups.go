package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func newGroups(s streams) *cobra.Command {
	o := &inspectOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "groups [NAME...]",
		Short: "List a cluster's groups and their IDs by role",
		Long: `Lists the groups that a host of each role is in. Never writes. With -o terraform it prints, for one cluster, the
flat form that Terraform's external data source reads: ROLE_names and ROLE_ids, each joined by commas.`,
		Example: `  kubectl secgroups groups -f cluster.yaml
  kubectl secgroups groups -f cluster.yaml -o terraform`,
		RunE: func(cmd *cobra.Command, names []string) error { return o.runGroups(cmd.Context(), names) },
	}
	o.addWithoutPolicy(cmd)
	o.format.add(cmd, report.Terraform)
	return cmd
}

// rolesOf returns the groups of each role.
func rolesOf(in engine.Inspection) (map[string][]report.Group, error) {
	// A role with a misspelt group or feature would come out one group short.
	if err := spec.Invalid(in.Cluster.Object, in.Cluster.Findings); err != nil {
		return nil, err
	}
	roles := map[string][]report.Group{}
	for role, targets := range in.Layout.Roles {
		roles[role] = []report.Group{}
		for _, t := range targets {
			if t.ID == "" {
				return nil, fmt.Errorf("some of the groups do not exist yet; run %s", spec.SyncCommand(in.Cluster))
			}
			roles[role] = append(roles[role], report.Group{Name: t.Name, ID: t.ID})
		}
	}
	return roles, nil
}

func (o *inspectOptions) runGroups(ctx context.Context, names []string) error {
	inspections, result, err := o.inspect(ctx, names, engine.Specs{})
	if err != nil {
		return err
	}
	for i, in := range inspections {
		if in.Failure != nil {
			continue
		}
		c := result.Clusters[i]
		roles, err := rolesOf(in)
		c.Roles = roles
		if err != nil {
			c.State, c.Error = engine.Failed, err.Error()
		}
	}
	showErrors(o.streams, result)

	switch failed := len(result.Where(hasError)) > 0; {
	case o.format.Format == report.Terraform && len(result.Clusters) != 1:
		return errors.New("-o terraform is for one cluster; name it")
	case o.format.Format == report.Terraform && !failed:
		return report.Document(o.Out, report.JSON, result.Clusters[0].Flat())
	case o.format.Format == report.Text:
		result.GroupsTable(o.Out)
	case o.format.Format != report.Terraform:
		err = o.format.document(o.streams, result)
	}
	if err == nil && len(result.Where(hasError)) > 0 {
		return exitError
	}
	return err
}
