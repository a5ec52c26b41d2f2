package cli

import (
	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/access"
)

// policyFlag is --policy.
type policyFlag struct {
	path string
	// loaded is nil if there is no policy.
	loaded *access.Policy
	// report, if set, has the last word on a policy that cannot be read.
	report func(error) error
}

func (f *policyFlag) declare(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, "policy", "", "file with an AccessPolicy (default: "+access.Variable+")")
}

// add declares the flag, and makes the command read the policy first. The command must have its RunE by now.
func (f *policyFlag) add(cmd *cobra.Command) {
	f.declare(cmd)

	run := cmd.RunE
	if run == nil {
		panic("the command " + cmd.Name() + " would run without its policy")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := f.load(cmd)
		if err == nil {
			return run(cmd, args)
		}
		if f.report != nil {
			return f.report(err)
		}
		return err
	}
}

func (f *policyFlag) load(cmd *cobra.Command) error {
	var err error
	f.path, err = access.Path(f.path, cmd.Flags().Changed("policy"))
	if err == nil && f.path != "" {
		f.loaded, err = access.Load(f.path)
	}
	return err
}
