package policy

import (
	"fmt"
	"slices"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// Verdict is the decision on one pod.
type Verdict struct {
	Admitted bool `json:"admitted"`
	// Allowlist is the one that admitted the pod, if it needed one, and Injected those that described parts of it.
	Allowlist string   `json:"allowlist,omitempty"`
	Injected  []string `json:"injected,omitempty"`
	// Violations leaves out, in a refusal, those of injected containers that were taken out.
	Violations []Violation `json:"violations,omitempty"`

	// The rest explains a refusal.

	// OutOfScope tells of the allowlists that would admit the pod if they applied to it, and how to make them.
	OutOfScope []string `json:"outOfScope,omitempty"`
	// Nearest is the allowlist in scope that the pod names or else comes closest to.
	Nearest     string       `json:"nearest,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Missing is an allowlist that the pod names and that does not exist or is not in scope.
	Missing string `json:"missing,omitempty"`
	// NotInjected is why a container with the image of an injected one was not taken out.
	NotInjected *Mismatch `json:"notInjected,omitempty"`
	// NoConnect is why the pod takes no debug container.
	NoConnect string `json:"noConnect,omitempty"`
	// PastLimit is set if comparing the pod would have taken too many steps.
	PastLimit bool `json:"pastLimit,omitempty"`
}

// Mismatch is how something differs from an allowlist.
type Mismatch struct {
	Allowlist   string       `json:"allowlist"`
	Differences []Difference `json:"differences"`
}

// Used returns every allowlist that had a part in admitting the pod.
func (v Verdict) Used() []string {
	if v.Allowlist == "" {
		return v.Injected
	}
	return slices.Concat([]string{v.Allowlist}, v.Injected)
}

// maxLines keeps a refusal readable, and its Event within the size limit of an object.
const maxLines = 60

// Explain returns the reasons for a refusal, a line each.
func (v Verdict) Explain() (lines []string) {
	for _, violation := range v.Violations {
		lines = append(lines, "violates "+violation.Constraint+": "+text.Clip(violation.Detail, 2*maxShown))
	}
	lines = append(lines, v.OutOfScope...)
	if v.NoConnect != "" {
		lines = append(lines, "a debug container is not allowed: "+text.Printable(v.NoConnect))
	}
	if v.PastLimit {
		lines = append(lines, fmt.Sprintf("comparing it with the allowlists takes more than the limit of %d million steps; "+
			"shorten its arguments, use smaller repeat counts in patterns, or name its allowlist in the label %s", maxSteps/1_000_000, v1.MatchingAllowlistLabel))
	}
	if v.Missing != "" {
		lines = append(lines, "the pod names the allowlist "+quote(v.Missing)+", which is not installed or does not apply here")
	}
	if v.NotInjected != nil {
		lines = append(lines, explainDifferences("the injected allowlist "+v.NotInjected.Allowlist, v.NotInjected.Differences)...)
	}
	if v.Nearest != "" {
		lines = append(lines, explainDifferences("the nearest allowlist, "+v.Nearest+",", v.Differences)...)
	}
	if len(lines) == len(v.Violations) {
		lines = append(lines, "no allowlist applies in this namespace")
	}
	return lines
}

func explainDifferences(allowlist string, differences []Difference) []string {
	lines := []string{fmt.Sprintf("%s differs in %s:", allowlist, text.Count(len(differences), "field"))}
	for _, d := range differences[:min(len(differences), maxLines)] {
		lines = append(lines, text.Printable(fmt.Sprintf("  %s: pod %s, allowlist %s", d.Field, d.Pod, d.Allowlist)))
	}
	if len(differences) > maxLines {
		lines = append(lines, fmt.Sprintf("  and %d more", len(differences)-maxLines))
	}
	return lines
}
