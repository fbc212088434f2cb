package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// lintResult is the output of lint.
type lintResult struct {
	Files    int       `json:"files"`
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []finding `json:"findings"`
}

type finding struct {
	File      string `json:"file"`
	Severity  string `json:"severity"`
	Allowlist string `json:"allowlist,omitempty"`
	Message   string `json:"message"`
}

const (
	severityError   = "error"
	severityWarning = "warning"
)

func (a *app) lintCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "lint PATH...",
		Short: "Validate allowlist files as the operator would, and warn of likely mistakes",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			files, err := a.readAllowlists(paths)
			if err != nil {
				return err
			}
			findings, err := inParallel(files, lint)
			if err != nil {
				return err
			}
			result := lintResult{Files: len(files), Findings: append([]finding{}, slices.Concat(findings...)...)}
			for _, f := range result.Findings {
				if f.Severity == severityError {
					result.Errors++
				} else {
					result.Warnings++
				}
			}
			if err := emit(a, result, printFindings); err != nil || result.Errors == 0 {
				return err
			}
			return no{fmt.Errorf("%s would not be installed", text.Count(result.Errors, "file"))}
		},
	}
}

func lint(file allowlistFile) (findings []finding, _ error) {
	if file.invalid != nil {
		findings = append(findings, finding{file.name, severityError, "", file.invalid.Error()})
	}
	for _, warning := range file.warnings {
		findings = append(findings, finding{file.name, severityWarning, "", warning})
	}
	for _, a := range file.allowlists {
		compiled, err := policy.Compile(a)
		if err != nil {
			return nil, err
		}
		for _, warning := range policy.Lint(compiled, time.Now()) {
			findings = append(findings, finding{file.name, severityWarning, a.Name, warning})
		}
	}
	return findings, nil
}

func printFindings(p *printer, result lintResult) {
	for _, f := range result.Findings {
		switch {
		case f.Severity == severityError:
			p.line("%s: %s: %s", f.File, red(f.Severity), f.Message)
		case f.Allowlist == "":
			p.line("%s: %s: %s", f.File, yellow(f.Severity), f.Message)
		default:
			p.line("%s: %s: %s: %s", f.File, yellow(f.Severity), f.Allowlist, f.Message)
		}
	}
	p.line("%s, %s, %s", text.Count(result.Files, "file"), text.Count(result.Errors, severityError), text.Count(result.Warnings, severityWarning))
}
