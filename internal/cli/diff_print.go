package cli

import (
	"strings"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

func (c fileChange) headline() string {
	switch {
	case c.MovedFrom != "":
		return string(c.Kind) + ", from " + c.MovedFrom + " to " + c.File
	case c.ComparedWith != "":
		return string(c.Kind) + ", in " + c.File + ", compared with " + c.ComparedWith
	}
	return string(c.Kind) + ", in " + c.File
}

func (r diffResult) conclusion() string {
	switch {
	case r.Wider:
		return "This change may be wider."
	case len(r.Changes) > 0:
		return "This change is not wider."
	}
	return "Nothing changes."
}

// impact is empty without --live.
func (r diffResult) impact() string {
	switch {
	case r.Losing == nil:
		return ""
	case r.Incomplete:
		return "Not every workload could be read. Of those that could, " + text.Count(len(r.Losing), "workload") + " would lose admission."
	}
	return text.Count(len(r.Losing), "running workload") + " would lose admission."
}

func printDiff(p *printer, r diffResult) {
	for _, c := range r.Changes {
		p.line("allowlist/%s: %s", c.Allowlist, c.headline())
		for _, line := range c.Grants {
			p.line("  %s    %s", red("grants"), line)
		}
		for _, line := range c.Withdraws {
			p.line("  %s %s", green("withdraws"), line)
		}
	}
	for _, w := range r.Losing {
		p.line("%s: %s", w.ID, red("would be refused"))
		p.indented(w.Refusal.Explain())
	}
	p.line("%s", strings.TrimSpace(r.conclusion()+" "+r.impact()))
}

// printDiffAsMarkdown keeps all text from files and objects in code blocks, and never at the start of a line. So it can
// neither end a block nor become a link or a mention. Only an allowlist's name, which has been validated, stands outside.
func printDiffAsMarkdown(p *printer, r diffResult) {
	p.line("**%s**", strings.TrimSpace(r.conclusion()+" "+r.impact()))
	for _, c := range r.Changes {
		p.line("\n#### `%s`\n\n```diff\n# %s", c.Allowlist, c.headline())
		for _, line := range c.Grants {
			p.line("+ grants    %s", line)
		}
		for _, line := range c.Withdraws {
			p.line("- withdraws %s", line)
		}
		p.line("```")
	}
	if len(r.Losing) == 0 {
		return
	}
	p.line("\n#### Workloads that would lose admission\n\n```text")
	for _, w := range r.Losing {
		p.line("- %s", w.ID)
		for _, line := range w.Refusal.Explain() {
			p.line("    %s", line)
		}
	}
	p.line("```")
}
