package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/document"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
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
	File string `json:"file"`
	// Line is 1 for what concerns the whole file.
	Line      int         `json:"line"`
	Severity  string      `json:"severity"`
	Rule      policy.Rule `json:"rule"`
	Allowlist string      `json:"allowlist,omitempty"`
	Message   string      `json:"message"`
}

const (
	severityError   = "error"
	severityWarning = "warning"

	// invalidFile is the rule of an error in a file.
	invalidFile policy.Rule = "invalid-file"
)

func (a *app) lintCommand() *cobra.Command {
	var (
		strict      bool
		trustedKeys string
	)
	cmd := &cobra.Command{
		Use:         "lint PATH...",
		Short:       "Validate allowlist files as the operator would, and warn of likely mistakes",
		Annotations: map[string]string{extraFormat: "sarif"},
		Args:        cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if cmd.Flags().Changed("trusted-keys") && trustedKeys == "" {
				return errors.New("--trusted-keys is empty; name a file, or leave it out to do without the check")
			}
			return a.lint(paths, strict, trustedKeys)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "Fail on warnings too")
	cmd.Flags().StringVar(&trustedKeys, "trusted-keys", "", "Also verify the directory against its allowlists.sigstore, with the PEM public keys in this `FILE`")
	return cmd
}

func (a *app) lint(paths []string, strict bool, trustedKeys string) error {
	if oneDirectory := len(paths) == 1 && isDirectory(paths[0]); trustedKeys != "" && !oneDirectory {
		return errors.New("--trusted-keys takes one directory: the one that is to be the bucket's root")
	}
	files, err := a.readAllowlists(paths)
	if err != nil {
		return err
	}
	findings, err := parallel.Map(files, lintFile)
	if err != nil {
		return err
	}
	if trustedKeys != "" {
		unsigned, err := a.verify(paths[0], files, trustedKeys)
		if err != nil {
			return err
		}
		findings = append(findings, unsigned)
	}
	result := lintResult{Files: len(files), Findings: append([]finding{}, slices.Concat(findings...)...)}
	for _, f := range result.Findings {
		if f.Severity == severityError {
			result.Errors++
		} else {
			result.Warnings++
		}
	}
	if a.output == "sarif" {
		err = printJSON(a.Out, newSARIF(result.Findings))
	} else {
		err = emit(a, result, printFindings)
	}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(result.Findings, func(f finding) bool { return f.Rule == notSigned }):
		return no{errors.New("the directory is not what a trusted key has signed")}
	case result.Errors > 0:
		return no{fmt.Errorf("%s would not be installed", text.Count(result.Errors, "file"))}
	case strict && result.Warnings > 0:
		return no{fmt.Errorf("--strict fails on %s", text.Count(result.Warnings, severityWarning))}
	}
	return nil
}

func lineOf(err error) int {
	placed := document.Error{Line: 1}
	errors.As(err, &placed)
	return placed.Line
}

func lintFile(file allowlistFile) (findings []finding, err error) {
	if file.invalid != nil {
		findings = append(findings, finding{file.name, lineOf(file.invalid), severityError, invalidFile, "", file.invalid.Error()})
	}
	for _, warning := range file.warnings {
		findings = append(findings, finding{file.name, lineOf(warning), severityWarning, policy.NoEffect, "", warning.Error()})
	}
	// Most files have no warning, so their nodes are not kept.
	var parsed allowlist.File
	for i, list := range file.allowlists {
		compiled, err := policy.Compile(list)
		if err != nil {
			return nil, err
		}
		for _, w := range policy.Lint(compiled, time.Now()) {
			if parsed.Nodes == nil {
				parsed, _ = allowlist.Parse(file.data)
			}
			findings = append(findings, finding{file.name, w.Path.Line(parsed.Nodes[i]), severityWarning, w.Rule, list.Name, w.Message})
		}
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(a.Line, b.Line) })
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
			p.line("%s: %s: %s: line %s: %s", f.File, yellow(f.Severity), f.Allowlist, f.Line, f.Message)
		}
	}
	p.line("%s, %s, %s", text.Count(result.Files, "file"), text.Count(result.Errors, severityError), text.Count(result.Warnings, severityWarning))
}
