package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

type historyOptions struct {
	streams
	cloudFlags
	record    recordFlags
	format    formatFlag
	filter    journal.Filter
	since     string
	addresses []string
}

func newHistory(s streams) *cobra.Command {
	o := &historyOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show who changed what, when and why",
		Long: `Shows the runs on record, newest first. It needs no spec and calls no firewall.

Exits with 0, or with 2 if some of the record could not be read.`,
		Example: `  # The last week
  kubectl secgroups history --since 7d

  # When did this address come and go?
  kubectl secgroups history prod.example.com --address 203.0.113.9`,
		Annotations: map[string]string{readsRecord: "true"},
		Args:        cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(args); err != nil {
				return err
			}
			return o.run(cmd.Context(), made(cmd, args))
		},
	}
	o.addLogin(cmd)
	o.record.add(cmd)
	o.format.add(cmd, report.CSV)
	flags := cmd.Flags()
	flags.StringVar(&o.since, "since", "", "only runs within this time, such as 7d or 12h, or from this date on, such as 2027-01-31")
	flags.StringSliceVar(&o.addresses, "address", nil, "only runs that changed a rule which covers this address or range; may be repeated")
	flags.StringVarP(&o.filter.Namespace, "namespace", "n", "", "only the clusters of this namespace")
	return cmd
}

func (o *historyOptions) complete(args []string) (err error) {
	if len(args) > 0 {
		o.filter.Name = args[0]
	}
	if o.filter.Addresses, err = parseRanges("--address", o.addresses); err != nil {
		return err
	}
	if o.since != "" {
		o.filter.Since, err = parseSince(o.since, time.Now())
	}
	return err
}

func parseSince(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if age, err := model.ParseDuration(text); err == nil {
		return now.Add(-time.Duration(age)), nil
	}
	return time.Time{}, fmt.Errorf("--since: %q is neither a length of time nor a date; write it like 7d, 12h or 2027-01-31", text)
}

func (o *historyOptions) run(ctx context.Context, made report.Made) error {
	record, _, err := o.record.open(ctx, o.buckets())
	if err != nil {
		return err
	}
	runs, errRead := journal.History(ctx, record, o.filter)
	history := report.NewHistory(runs, o.filter.Addresses)
	switch {
	case errRead != nil && runs == nil:
	case o.format.Format == report.CSV:
		err = history.CSV(o.Out, made, errRead)
	case o.format.Format != report.Text:
		err = report.Document(o.Out, o.format.Format, history)
	case runs == nil:
		report.Line(o.ErrOut, "No runs%s were found in %s", o.filterText(), record)
	default:
		out := bufio.NewWriter(o.Out)
		history.Text(out)
		err = out.Flush()
	}
	return errors.Join(errRead, err)
}

// filterText says which runs were asked for, in words that follow "runs". It is empty if all were.
func (o *historyOptions) filterText() string {
	text := ""
	if o.filter.Name != "" {
		text += fmt.Sprintf(" for a cluster named %q", o.filter.Name)
	}
	if o.filter.Namespace != "" {
		text += fmt.Sprintf(" in namespace %q", o.filter.Namespace)
	}
	if o.since != "" {
		text += " since " + o.filter.Since.UTC().Format(time.RFC3339)
	}
	if len(o.addresses) > 0 {
		text += " that changed a rule for " + strings.Join(o.addresses, " or ")
	}
	return text
}
