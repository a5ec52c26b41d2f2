package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

const (
	demoOffice = "192.0.2.0/24"
	demoAdmin  = "198.51.100.7/32"
)

// demoFleet holds the other clusters of the demo. Each has the lists of demoSpec, and may have one more rule.
var demoFleet = []struct {
	name  string
	extra []openstacksim.Rule
}{
	{"analytics.example.com", []openstacksim.Rule{openstacksim.TCP(5432, "0.0.0.0/0", "postgres, for the migration")}},
	{"build.example.com", []openstacksim.Rule{openstacksim.TCP(10250, "0.0.0.0/0", "metrics")}},
	{"dev.example.com", nil},
	{"staging.example.com", []openstacksim.Rule{openstacksim.TCP(22, "203.0.113.9/32", "contractor")}},
}

// demoAudit adds the fleet to the simulated cloud, and audits it.
func demoAudit(ctx context.Context, s streams, sim *openstacksim.Cloud, e *engine.Engine, reportPath string) error {
	specs := []string{demoSpec}
	for _, c := range demoFleet {
		ssh := openstacksim.TCP(22, demoAdmin, "")
		sim.AddGroup("masters."+c.name, ssh, openstacksim.TCP(443, demoOffice, ""), openstacksim.TCP(443, demoAdmin, ""))
		sim.AddGroup("nodes."+c.name, append(c.extra, ssh)...)
		specs = append(specs, strings.Replace(demoSpec, "prod.example.com", c.name, 1))
	}
	objects, err := document.Parse(strings.NewReader(strings.Join(specs, "---\n")), "fleet.yaml", document.File)
	if err != nil {
		return err
	}
	inspections, err := e.Inspect(ctx, engine.Specs{Source: engine.Loaded(kinds.Read(objects))})
	if err != nil {
		return err
	}

	const command = "kubectl secgroups audit -f fleet.yaml"
	audit := &report.Audit{Result: resultOf(inspections)}
	audit.Made = report.Made{Time: time.Now(), Actor: "the demo", Version: currentVersion(), Asked: command}
	fillAudit(ctx, audit, inspections, report.HTML)
	fmt.Fprintf(s.Out, "\nFour more clusters have the same lists. Who really gets in?\n\n$ %s\n", command)
	showAuditText(s, audit, report.Text)
	if reportPath == "" {
		return nil
	}

	file, err := os.OpenFile(reportPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return fmt.Errorf("--report: %w; name a new file in a folder that exists", err)
	}
	fmt.Fprintln(s.Out)
	report.Line(s.Out, "The same audit as a page: %s", reportPath)
	return errors.Join(audit.HTML(file), file.Close())
}
