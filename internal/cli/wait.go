package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// loadTimeout is how long the first answer may take, however short the timeout is.
const loadTimeout = 30 * time.Second

// targetAnswer is one target in the output of wait.
type targetAnswer struct {
	Target gate.Ref `json:"target"`
	gate.Answer
}

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait TARGET...",
		Short: "Wait until everything that the targets need is there",
		Long: `Wait until everything that the targets need is there.

A target is a synchronizer's name, or allowlist/NAME, application/NAME,
applicationset/NAME or rollout/NAME. It need not exist yet. The wait ends early
if a synchronizer is stalled or a kind may not be read.`,
		Example:           "  kubectl allowlist wait my-agent allowlist/my-agent-v2 --timeout=2m\n  kubectl allowlist wait -n argocd application/monitoring",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeTarget(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			refs := make([]gate.Ref, len(args))
			for i, arg := range args {
				var err error
				if refs[i], err = a.parseTarget(arg); err != nil {
					return err
				}
			}
			return a.wait(cmd.Context(), refs, timeout)
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait; 0 checks once")
	return cmd
}

func (a *app) parseTarget(target string) (gate.Ref, error) {
	ref := gate.Ref{Kind: gate.Synchronizer, Name: target}
	if word, name, found := strings.Cut(target, "/"); found {
		kind, ok := gate.ParseKind(word)
		if !ok {
			return ref, fmt.Errorf("%q: the kind must be synchronizer, allowlist, application, applicationset or rollout", target)
		}
		ref = gate.Ref{Kind: kind, Name: name}
	}
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return ref, fmt.Errorf("%q is not a valid name; give a namespace with -n", ref.Name)
	}
	if ref.Kind.Namespaced() {
		ref.Namespace = a.namespace()
	}
	return ref, nil
}

func (a *app) wait(ctx context.Context, refs []gate.Ref, timeout time.Duration) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, max(timeout, loadTimeout))
	defer cancel()
	var apiErr atomic.Pointer[error]
	cache := gate.NewCache(ctx, client, gate.CacheOptions{Narrow: true, Report: func(_ gate.Ref, _ gate.Reason, err error) {
		if err != nil {
			apiErr.Store(&err)
		}
	}})

	deadline, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	cache.Until(ctx, refs, func(answers []gate.Answer) bool { return !anyHas(answers, gate.NotSynced) })
	var shown []string
	answers := cache.Until(deadline, refs, func(answers []gate.Answer) bool {
		waiting := unmet(answers)
		if len(waiting) == 0 || anyHas(answers, gate.Stalled) || anyHas(answers, gate.Forbidden) {
			return true
		}
		for _, line := range waiting {
			if timeout > 0 && !anyHas(answers, gate.NotSynced) && !slices.Contains(shown, line) {
				a.notify("waiting: %s", line)
			}
		}
		if !anyHas(answers, gate.NotSynced) {
			shown = waiting
		}
		return false
	})

	results := make([]targetAnswer, len(refs))
	for i := range refs {
		results[i] = targetAnswer{refs[i], answers[i]}
	}
	if err := emit(a, results, printAnswers); err != nil {
		return err
	}
	waiting := unmet(answers)
	if len(waiting) == 0 {
		return nil
	}
	err = errors.New(text.First(waiting, 5, "; "))
	switch cause := apiErr.Load(); {
	case cause != nil && (anyHas(answers, gate.Forbidden) || anyHas(answers, gate.Unavailable)):
		return fmt.Errorf("%w: %w", err, *cause)
	case timeout > 0 && deadline.Err() != nil:
		return no{fmt.Errorf("timed out after %s: %w", timeout, err)}
	}
	return no{err}
}

func anyHas(answers []gate.Answer, reason gate.Reason) bool {
	return slices.ContainsFunc(answers, func(answer gate.Answer) bool { return answer.Has(reason) })
}

// unmet has a line for each requirement that is not met.
func unmet(answers []gate.Answer) (lines []string) {
	for _, answer := range answers {
		for _, r := range answer.Requirements {
			if !r.Met {
				lines = append(lines, strings.TrimSuffix(r.Explain()+": "+r.Detail, ": "))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func printAnswers(p *printer, results []targetAnswer) {
	for _, r := range results {
		if r.Open {
			p.line("%s: %s", r.Target, green("ready"))
		} else {
			p.line("%s: %s", r.Target, red("not ready"))
		}
	}
}
