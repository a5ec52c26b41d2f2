package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/report"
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
