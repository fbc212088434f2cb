package cli

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/internal/version"
)

// sarifLog is the part of SARIF 2.1.0 that lint writes.
type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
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

type sarifRule struct {
	ID               policy.Rule `json:"id"`
	ShortDescription sarifText   `json:"shortDescription"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID    policy.Rule      `json:"ruleId"`
	Level     string           `json:"level"`
	Message   sarifText        `json:"message"`
	Locations [1]sarifLocation `json:"locations"`
}

type sarifLocation struct {
	PhysicalLocation struct {
		ArtifactLocation struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

var sarifRules = []sarifRule{
	{invalidFile, sarifText{"The operator would not install this file."}},
	{notSigned, sarifText{"No trusted key has signed this."}},
	{policy.NoEffect, sarifText{"This has less effect than it seems to."}},
	{policy.NotAPattern, sarifText{"This looks like a pattern or a glob, and is compared as it stands."}},
	{policy.WidePattern, sarifText{"This pattern matches more than is safe."}},
	{policy.CostlyPattern, sarifText{"This pattern takes too many steps to match."}},
	{policy.LoaderVariable, sarifText{"This variable can load any code."}},
	{policy.Expired, sarifText{"This allowlist has expired."}},
}

// In a message, braces make a placeholder and [text](url) a link.
var sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")

func newSARIF(findings []finding) sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	run.Tool.Driver.Name, run.Tool.Driver.Version, run.Tool.Driver.Rules = "kubectl-allowlist", version.String(), sarifRules
	for _, f := range findings {
		result := sarifResult{RuleID: f.Rule, Level: f.Severity}
		result.Message.Text = sarifEscapes.Replace(text.Printable(strings.TrimPrefix(f.Allowlist+": "+f.Message, ": ")))
		place := &result.Locations[0].PhysicalLocation
		place.ArtifactLocation.URI, place.Region.StartLine = fileURI(f.File), f.Line
		run.Results = append(run.Results, result)
	}
	return sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}}
}

func fileURI(file string) string {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
