package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

const kubectlShim = `#!/bin/sh
exec kubectl secgroups __complete "$@"
`

func addCompletion(root *cobra.Command, s streams) {
	root.InitDefaultCompletionCmd()
	commands := root.Commands()
	completion := commands[slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == "completion" })]
	completion.Short = "Print a shell completion script"
	completion.Long = `"completion kubectl" prints the script through which kubectl completes this plugin. The others complete
kubectl-secgroups when it is called directly.`
	completion.Example = `  # With ~/.local/bin on your PATH
  kubectl secgroups completion kubectl > ~/.local/bin/kubectl_complete-secgroups
  chmod +x ~/.local/bin/kubectl_complete-secgroups`
	completion.AddCommand(&cobra.Command{
		Use: "kubectl", Short: "Print the kubectl_complete-secgroups script", Example: completion.Example, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(s.Out, kubectlShim)
			return err
		},
	})
}

func completions(names []string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" || finding.Printable(name) != name })
	return slices.Compact(slices.Sorted(slices.Values(names))), cobra.ShellCompDirectiveNoFileComp
}

// completeNames offers the clusters that the flags so far lead to. If they cannot be read, it offers nothing.
func (f *specFlags) completeNames(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(cmd.Context(), patience)
	defer cancel()
	var names []string
	if s, err := f.everything(strings.NewReader("")); err == nil {
		names, _ = s.Available(ctx)
	}
	return completions(slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) || slices.Contains(given, name) }))
}
