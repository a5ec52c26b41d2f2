package cli

import (
	"context"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// inspectOptions serve the commands that describe the cloud as it is.
type inspectOptions struct {
	streams
	specFlags
	format formatFlag
}

// inspect reads the clusters, and has fill complete the result of each that could be read.
func (o *inspectOptions) inspect(ctx context.Context, names []string, specs engine.Specs,
	fill func(engine.Inspection, *report.Cluster) error) (*report.Result, error) {
	selection, err := o.selection(names, o.In)
	if err != nil {
		return nil, err
	}
	specs.Source = selection
	var line progress
	line.start(o.ErrOut, "Reading the cloud", 0)
	inspections, err := o.engine(nil).Inspect(ctx, specs)
	line.stop()
	if err != nil {
		return nil, err
	}
	result := &report.Result{}
	showSkipped(o.streams, selection.Skipped, result)
	for _, in := range inspections {
		c := report.Summarise(in.Proposal)
		result.Clusters = append(result.Clusters, c)
		if in.Failure == nil {
			if err := fill(in, c); err != nil {
				c.State, c.Error = engine.Failed, err.Error()
			}
		}
		if c.Error != "" {
			showError(o.streams, c)
		}
	}
	return result, nil
}

func hasError(c *report.Cluster) bool { return c.Error != "" }
