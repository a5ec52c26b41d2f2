// Package cli holds the commands: it turns flags into options, runs the other packages, and picks the exit code.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// exit is an exit code other than 0, for a command that has said all that it has to say.
type exit int

// The exit codes. An error outranks the others.
const (
	exitFound     exit = 1 // changes, or findings
	exitError     exit = 2
	exitStillOpen exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

type streams = genericiooptions.IOStreams

// Run runs the plugin and returns its exit code.
func Run(ctx context.Context, args []string, s genericiooptions.IOStreams) int {
	// Go would end the process when the reader of its output goes away, which could be in the middle of a sync.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	out := &output{Writer: s.Out}
	s.Out = out

	root := NewRoot(s)
	refuseRepeats(root)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if out.err != nil {
		err = fmt.Errorf("the output is incomplete: %w", out.err)
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	} else if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	report.Error(s.ErrOut, "error: ", err.Error())
	return int(exitError)
}

// NewRoot returns the command tree.
func NewRoot(s genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-secgroups",
		Short: "Make a cluster's firewall match its spec",
		Long: `A cluster spec says who may reach SSH and the Kubernetes API, yet ranges that left the spec stay
open in the cloud. secgroups makes the firewall match: kOps on OpenStack, AWS and Azure, Cluster API
on Azure and OpenStack, and SecurityGroupSets.

Only sync, undo, grant, revoke and watch --enforce write.`,
		Example: `  # See the main job on a simulated cloud
  kubectl secgroups demo

  # See what a real cluster needs, without changing it
  kubectl secgroups diff -f cluster.yaml`,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl secgroups"},
		SilenceUsage: true, SilenceErrors: true, DisableSuggestions: true,
		Args:              refuseUnknownCommand,
		PersistentPreRunE: refuseExclusiveFlags,
		RunE:              func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetIn(s.In)
	root.SetOut(s.Out)
	root.SetErr(s.ErrOut)
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newSync(s), newDiff(s), newCheck(s), newAudit(s), newGroups(s), newUndo(s), newHistory(s),
		newGrant(s), newGrants(s), newRevoke(s), newWatch(s),
		newProfile(s), newDemo(s), newVersion(s))
	addCompletion(root, s)
	explainArgumentErrors(root)
	return root
}
