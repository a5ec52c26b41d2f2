package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// made says where a report comes from. The hidden flags, which are kubectl's, stay out: they may hold a secret.
func made(cmd *cobra.Command, args []string, more ...string) report.Made {
	words := []string{cmd.CommandPath()}
	for _, arg := range args {
		words = append(words, spec.ShellWord(arg))
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "output" {
			words = append(words, flagWords(flag)...)
		}
	})
	asked := strings.Join(slices.Concat(words, more), " ")
	return report.Made{Time: time.Now(), Actor: actor(), Version: currentVersion(), Asked: asked}
}

func flagWords(flag *pflag.Flag) []string {
	if flag.Value.Type() == "bool" {
		return []string{strings.TrimSuffix("--"+flag.Name+"="+flag.Value.String(), "=true")}
	}
	values := []string{flag.Value.String()}
	if several, ok := flag.Value.(pflag.SliceValue); ok {
		values = several.GetSlice()
	}
	var words []string
	for _, value := range values {
		words = append(words, "--"+flag.Name, spec.ShellWord(value))
	}
	return words
}
