package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// output is standard output. It remembers a failed write, so that a result that was lost never ends with exit code 0.
type output struct {
	io.Writer
	err error
}

// Write ignores a reader that has gone, such as head: it has all that it wants.
func (o *output) Write(data []byte) (int, error) {
	n, err := o.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		return len(data), nil
	}
	o.err = cmp.Or(o.err, err)
	return n, err
}

// formatFlag is -o.
type formatFlag struct {
	report.Format
	allowed []string
}

func (f *formatFlag) add(cmd *cobra.Command, more ...report.Format) {
	f.Format = report.Text
	for _, format := range append([]report.Format{report.Text, report.JSON, report.YAML}, more...) {
		f.allowed = append(f.allowed, string(format))
	}
	cmd.Flags().VarP(f, "output", "o", "output format: "+strings.Join(f.allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *formatFlag) String() string { return string(f.Format) }
func (f *formatFlag) Type() string   { return "format" }

func (f *formatFlag) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("use %s", strings.Join(f.allowed, ", "))
	}
	f.Format = report.Format(value)
	return nil
}

// document writes the result, unless the format is text, which each command writes as it goes.
func (f *formatFlag) document(s streams, result *report.Result) error {
	if f.IsText() {
		return nil
	}
	return report.Document(s.Out, f.Format, result)
}
