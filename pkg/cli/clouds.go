package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/azure"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/openstack"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// cloudFlags say how to reach the clouds.
type cloudFlags struct {
	osCloud      string
	timeout      time.Duration
	awsRuleLimit int
}

func (f *cloudFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.osCloud, "os-cloud", "", "clouds.yaml entry for clusters without the annotation "+spec.Cloud+" (default: OS_CLOUD)")
	cmd.Flags().DurationVar(&f.timeout, "cloud-timeout", time.Minute, "how long one try of one cloud call may take")
}

func (f *cloudFlags) connect(ctx context.Context, account cloud.Account) (cloud.Driver, error) {
	switch account.Cloud {
	case cloud.AWS:
		return aws.Connect(ctx, account, f.timeout, f.awsRuleLimit)
	case cloud.Azure:
		return azure.Connect(account, f.timeout)
	case cloud.OpenStack:
	}
	credentials, err := openstack.LoadCredentials(account)
	if err != nil {
		return nil, err
	}
	return openstack.Connect(ctx, credentials, f.timeout)
}

// jobs returns a job for each cluster.
func (f *cloudFlags) jobs(clusters []*spec.Cluster) []*apply.Job {
	jobs := make([]*apply.Job, len(clusters))
	for i, c := range clusters {
		if c.Account.Cloud == cloud.OpenStack {
			c.Account.Profile = cmp.Or(c.Account.Profile, f.osCloud)
		}
		jobs[i] = &apply.Job{Cluster: c}
	}
	return jobs
}
