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

// inspect reads the clusters, and starts the result of each.
func (o *inspectOptions) inspect(ctx context.Context, names []string, specs engine.Specs) ([]engine.Inspection, *report.Result, error) {
	selection, err := o.selection(names, o.In)
	if err != nil {
		return nil, nil, err
	}
	specs.Source = selection

	var line progress
	line.start(o.ErrOut, "Reading the cloud", 0)
	inspections, err := o.engine(nil).Inspect(ctx, specs)
	line.stop()
	if err != nil {
		return nil, nil, err
	}

	result := resultOf(inspections)
	showSkipped(o.streams, selection.Skipped, result)
	proposals := make([]engine.Proposal, len(inspections))
	for i, in := range inspections {
		proposals[i] = in.Proposal
	}
	warnOfCopies(o.streams, proposals)
	return inspections, result, nil
}

func resultOf(inspections []engine.Inspection) *report.Result {
	result := &report.Result{}
	for _, in := range inspections {
		result.Clusters = append(result.Clusters, report.ClusterWithState(in.Proposal))
	}
	return result
}

func showErrors(s streams, result *report.Result) {
	for _, c := range result.Where(hasError) {
		showError(s, c)
	}
}

func hasError(c *report.Cluster) bool { return c.Error != "" }
