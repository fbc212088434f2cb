package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// expiresSoon is when the alert fires too.
const expiresSoon = 14 * 24 * time.Hour

// auditResult is the output of audit.
type auditResult struct {
	// Namespace is empty for all.
	Namespace string             `json:"namespace,omitempty"`
	Workloads []*auditedWorkload `json:"workloads"`
	// Unused is left out unless everything could be read.
	Unused   []string            `json:"unused,omitempty"`
	Expiring []expiringAllowlist `json:"expiring,omitempty"`
	// Unread is what the rest leaves out.
	Unread []string `json:"unread,omitempty"`
}

type auditedWorkload struct {
	inventory.ID
	Pods     int  `json:"pods"`
	Admitted bool `json:"admitted"`
	// Allowlists is those that admit any of its pods.
	Allowlists []string `json:"allowlists,omitempty"`
	// Refusal is on the first pod that would be refused, or on the workload's template.
	Refusal *policy.Verdict `json:"refusal,omitempty"`
	// Enforced is false where a refusal is only what would happen.
	Enforced bool `json:"enforced"`
}

type expiringAllowlist struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
	UsedBy  int       `json:"usedBy"`
}

type auditOptions struct {
	all, suggest bool
	level        levelFlag
	mirrors      []string
}

func (a *app) auditCommand() *cobra.Command {
	var o auditOptions
	cmd := &cobra.Command{
		Use:   "audit [-n NAMESPACE | -A]",
		Short: "Say which allowlist admits each workload in the cluster, or why it would be refused",
		Long: `Say which allowlist admits each workload in the cluster, or why it would be refused
on restart, and which allowlists nothing uses or are about to expire. Every namespace
is judged as if it were enforced.`,
		Example: `  kubectl allowlist audit -n monitoring --level=restricted
  kubectl allowlist audit -A --suggest`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.audit(cmd.Context(), o) },
	}
	cmd.Flags().BoolVarP(&o.all, "all-namespaces", "A", false, "Audit every namespace")
	cmd.Flags().BoolVar(&o.suggest, "suggest", false, "Print the commands for the narrowest grants that keep today's pods running")
	cmd.Flags().Var(&o.level, "level", "baseline, restricted or autopilot, in place of each namespace's")
	addMirrorFlag(cmd, &o.mirrors)
	// Grants that suit another level would get pods refused at this one.
	cmd.MarkFlagsMutuallyExclusive("suggest", "level")
	return cmd
}

func (a *app) audit(ctx context.Context, o auditOptions) error {
	namespace := ""
	if !o.all {
		namespace = cmp.Or(a.namespace(), "default")
	}
	live, err := a.openCluster(ctx, namespace, o.mirrors)
	if err != nil {
		return err
	}
	a.warnOfStrangers(live.rules)
	live.level = o.level
	report := &auditor{live: live, workloads: map[inventory.ID]*auditedWorkload{}, wanted: sets.New[string](), advisor: newAdvisor(live)}
	unread := visit(ctx, live, live.judge, report.add)
	result := report.result(unread)

	switch {
	case !o.suggest:
		err = emit(a, result, printAudit)
	case len(unread) == 0:
		// From part of a cluster, the narrowest grants would be too narrow.
		err = emit(a, report.advisor.suggestions(), printSuggestions)
	}
	if err := cmp.Or(err, incomplete("the audit", unread)); err != nil {
		return err
	}
	if refused := countRefused(result.Workloads); refused > 0 {
		return no{fmt.Errorf("%d of %s would be refused", refused, text.Count(len(result.Workloads), "workload"))}
	}
	return nil
}

func countRefused(workloads []*auditedWorkload) (refused int) {
	for _, w := range workloads {
		if !w.Admitted {
			refused++
		}
	}
	return refused
}

// auditor adds up the judgements on pods by workload.
type auditor struct {
	live      *liveCluster
	advisor   *advisor
	workloads map[inventory.ID]*auditedWorkload
	// wanted has the allowlists that a pod needs, also those that lack only a grant.
	wanted sets.Set[string]
}

func (r *auditor) add(o *inventory.Object, j judgement) {
	w := r.workloads[o.Root]
	if w == nil {
		w = &auditedWorkload{ID: o.Root, Admitted: true, Enforced: j.namespace.Enforced}
		r.workloads[o.Root] = w
	}
	if o.Kind == "Pod" {
		w.Pods++
	}
	w.Allowlists = append(w.Allowlists, slices.DeleteFunc(slices.Clone(j.verdict.Used()), func(name string) bool { return slices.Contains(w.Allowlists, name) })...)
	if w.Admitted && !j.verdict.Admitted {
		w.Admitted, w.Refusal = false, &j.verdict
	}
	r.wanted.Insert(j.wants()...)
	r.advisor.add(o, j)
}

func (r *auditor) result(unread []error) auditResult {
	result := auditResult{Namespace: r.live.only, Workloads: slices.AppendSeq([]*auditedWorkload{}, maps.Values(r.workloads))}
	slices.SortFunc(result.Workloads, func(a, b *auditedWorkload) int { return a.Compare(b.ID) })
	users := map[string]int{}
	for _, w := range result.Workloads {
		for _, name := range w.Allowlists {
			users[name]++
		}
	}
	for _, err := range unread {
		result.Unread = append(result.Unread, err.Error())
	}
	for _, list := range r.live.rules.allowlists {
		if only := r.live.only; only != "" && !list.AppliesIn(r.live.namespace(only)) {
			continue
		}
		if len(unread) == 0 && !r.wanted.Has(list.Name) {
			result.Unused = append(result.Unused, list.Name)
		}
		if expires := list.Expires(); !expires.IsZero() && expires.Before(r.live.now.Add(expiresSoon)) {
			result.Expiring = append(result.Expiring, expiringAllowlist{list.Name, expires, users[list.Name]})
		}
	}
	return result
}

func (w *auditedWorkload) whenRefused() string {
	switch {
	case !w.Enforced:
		return "if the namespace were enforced"
	case w.Pods == 0:
		return "whenever it tries to start"
	}
	return "on restart"
}

func printAudit(p *printer, result auditResult) {
	ordinary := 0
	for _, w := range result.Workloads {
		switch name := w.String() + " (" + text.Count(w.Pods, "pod") + ")"; {
		case !w.Admitted:
			p.line("%s: %s %s", name, red("refused"), w.whenRefused())
			p.indented(w.Refusal.Explain())
		case len(w.Allowlists) > 0:
			p.line("%s: %s by %s", name, green("admitted"), strings.Join(w.Allowlists, ", "))
		default:
			ordinary++
		}
	}
	for _, name := range result.Unused {
		p.line("allowlist/%s: %s", name, yellow(strings.TrimSuffix("unused in "+result.Namespace, " in ")))
	}
	for _, e := range result.Expiring {
		p.line("allowlist/%s: %s %s, and admits %s", e.Name, yellow("expires"), e.Expires.Format(time.RFC3339), text.Count(e.UsedBy, "workload"))
	}
	refused := countRefused(result.Workloads)
	summary := fmt.Sprintf("%s: %d refused, %d admitted by an allowlist, %d in need of none",
		text.Count(len(result.Workloads), "workload"), refused, len(result.Workloads)-refused-ordinary, ordinary)
	if len(result.Unread) > 0 {
		p.line("%s. Of what could be read, %s", red("Incomplete"), summary)
	} else {
		p.line("%s", summary)
	}
}
