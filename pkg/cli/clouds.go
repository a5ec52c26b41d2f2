package cli

import (
	"time"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/clouds"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// cloudFlags say how to reach the clouds, and what may be written there.
type cloudFlags struct {
	connector clouds.Connector
	policy    policyFlag
}

func (f *cloudFlags) add(cmd *cobra.Command) {
	f.addLogin(cmd)
	f.policy.add(cmd)
}

// addLogin is add for a command that no policy bears on.
func (f *cloudFlags) addLogin(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.connector.OSCloud, "os-cloud", "",
		"clouds.yaml entry for clusters without the annotation "+spec.Cloud+" (default: OS_CLOUD)")
	cmd.Flags().DurationVar(&f.connector.Timeout, "cloud-timeout", time.Minute, "how long one try of one cloud call may take")
	f.connector.MFA.AskCode = func(device string) (string, error) {
		return askMFACode(cmd.Context(), cmd.ErrOrStderr(), device)
	}
}

// addRuleLimit is for the commands whose plans are held to a quota.
func (f *cloudFlags) addRuleLimit(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.connector.AWSRuleLimit, "aws-rule-limit", clouds.DefaultAWSRuleLimit,
		"the account's quota of inbound rules per security group")
}

func (f *cloudFlags) buckets() remote.Options {
	return remote.Options{OSCloud: f.connector.OSCloud, Timeout: f.connector.Timeout, MFA: &f.connector.MFA}
}

func (f *cloudFlags) engine(record journal.Store) *engine.Engine {
	return &engine.Engine{
		Connect:  f.connector.Connect,
		Complete: f.connector.Default,
		Journal:  record,
		Now:      time.Now,
		Policy:   f.policy.loaded,
	}
}
