package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset"
)

// version is set when a release is linked.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel") // go install knows it
	}
	return cmp.Or(version, "devel")
}

func newVersion(s streams) *cobra.Command {
	var format formatFlag
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  kubectl secgroups version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if format.Format != report.Text {
				return report.Document(s.Out, format.Format, map[string]string{"version": currentVersion(), "goVersion": runtime.Version(), "platform": platform})
			}
			_, err := fmt.Fprintf(s.Out, "kubectl secgroups %s (%s, %s)\n", currentVersion(), runtime.Version(), platform)
			return err
		},
	}
	format.add(cmd)
	return cmd
}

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
