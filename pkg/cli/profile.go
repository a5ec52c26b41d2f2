package cli

import (
	"io"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset"
)

func newProfile(s streams) *cobra.Command {
	return &cobra.Command{
		Use:       "profile NAME",
		Short:     "Print a profile as an ordinary SecurityGroupSet, to extend",
		Example:   "  kubectl secgroups profile tectonic > mine.yaml",
		Args:      cobra.ExactArgs(1),
		ValidArgs: []string{groupset.Tectonic},
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := groupset.Profile(args[0])
			if err == nil {
				_, err = io.WriteString(s.Out, text)
			}
			return err
		},
	}
}
