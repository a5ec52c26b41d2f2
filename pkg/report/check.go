package report

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

// Fails tells whether a finding makes the check fail.
type Fails func(finding.Finding) bool

func (fails Fails) level(f finding.Finding) string {
	if fails(f) {
		return "error"
	}
	return "warning"
}

// Finding stands for what was not checked, where only findings can be shown or fail a check.
func (n NotChecked) Finding() finding.Finding {
	return finding.Finding{ID: finding.Unverified, Message: "not checked: " + n.Reason, File: n.Location, Line: 1}
}

// annotations yields each finding with its cluster's name, and then what was not checked.
func (r *Result) annotations(yield func(cluster string, f finding.Finding) bool) {
	for _, c := range r.Clusters {
		for _, f := range c.Findings {
			if !yield(c.Name, f) {
				return
			}
		}
	}
	for _, n := range r.NotChecked {
		if !yield(cmp.Or(n.Name, n.Location), n.Finding()) {
			return
		}
	}
}

// CheckText writes one line per finding, in the form that editors can jump to.
func (r *Result) CheckText(w io.Writer, fails Fails) {
	for _, c := range r.Clusters {
		for _, f := range c.Findings {
			file := f.File
			if strings.HasPrefix(strings.TrimSpace(file), "::") { // a CI runner would take the line for a command
				file = "./" + file
			}
			Line(w, "%s:%d: %s: %s", file, f.Line, fails.level(f), f.Warning(c.Name))
		}
	}
}

var (
	githubData     = strings.NewReplacer("%", "%25")
	githubProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// CheckGitHub writes workflow commands, which GitHub shows on the lines of a pull request. Line breaks are gone already.
func (r *Result) CheckGitHub(w io.Writer, fails Fails) {
	for cluster, f := range r.annotations {
		file := githubProperty.Replace(finding.Printable(filepath.ToSlash(filepath.Clean(f.File))))
		fmt.Fprintf(w, "::%s file=%s,line=%d,title=%s::%s\n", fails.level(f), file, f.Line, f.ID, githubData.Replace(f.Warning(cluster)))
	}
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID      finding.ID `json:"id"`
	Summary sarifText  `json:"shortDescription"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			Line int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

type sarifResult struct {
	Rule      finding.ID      `json:"ruleId"`
	Level     string          `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

// CheckSARIF writes a SARIF 2.1.0 log.
func (r *Result) CheckSARIF(w io.Writer, fails Fails, version string) error {
	var run sarifRun
	run.Tool.Driver.Name, run.Tool.Driver.Version = "kubectl-secgroups", version
	for _, id := range finding.IDs {
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, sarifRule{id, sarifText{id.Summary()}})
	}
	for cluster, f := range r.annotations {
		var at sarifLocation
		at.Physical.Artifact.URI = (&url.URL{Path: filepath.ToSlash(filepath.Clean(f.File))}).String()
		at.Physical.Region.Line = max(1, f.Line)
		run.Results = append(run.Results, sarifResult{f.ID, fails.level(f), sarifText{f.Warning(cluster)}, []sarifLocation{at}})
	}
	return Document(w, JSON, struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}
