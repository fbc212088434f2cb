package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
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

type waitOptions struct {
	timeout            time.Duration
	manifests, mirrors []string
	fleet              gate.Fleet
	fleetKubeconfig    string
}

func addClusterNamesFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "cluster-names", nil, "This cluster's other names and URLs in Argo CD, comma-separated")
}

func (a *app) waitCommand() *cobra.Command {
	var o waitOptions
	cmd := &cobra.Command{
		Use:   "wait [TARGET...] [-f WORKLOADS]",
		Short: "Wait until everything that the targets need is there",
		Long: `Wait until everything that the targets need is there.

A target is a synchronizer's name, or allowlist/NAME, application/NAME,
applicationset/NAME or rollout/NAME. It need not exist yet. With -f, it also waits
until the pods of those workloads would be admitted. The wait ends early if a
synchronizer is stalled or a kind may not be read.`,
		Example: `  kubectl allowlist wait my-agent allowlist/my-agent-v2 --timeout=2m
  kubectl allowlist wait -n argocd application/monitoring --fleet-kubeconfig=spokes.yaml
  helm template ./chart | kubectl allowlist wait -n monitoring -f -`,
		ValidArgsFunction: a.completeTarget(true),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.wait(cmd.Context(), args, o) },
	}
	cmd.Flags().DurationVar(&o.timeout, "timeout", 5*time.Minute, "How long to wait; 0 checks once")
	cmd.Flags().StringArrayVarP(&o.manifests, "filename", "f", nil, filenameUsage)
	addMirrorFlag(cmd, &o.mirrors)
	addClusterNamesFlag(cmd, &o.fleet.Names)
	cmd.Flags().StringVar(&o.fleetKubeconfig, "fleet-kubeconfig", "", "A kubeconfig with a context for each other cluster that Argo CD deploys to")
	return cmd
}

// targets returns what to wait for. The workloads among that are not read from the cluster.
func (a *app) targets(args, manifests []string) (refs []gate.Ref, workloads []*gate.Object, err error) {
	if len(args) == 0 && len(manifests) == 0 {
		return nil, nil, errors.New("name a target, or give workloads with -f")
	}
	for _, arg := range args {
		ref, err := a.parseTarget(arg)
		if err != nil {
			return nil, nil, err
		}
		refs = append(refs, ref)
	}
	if len(manifests) == 0 {
		return refs, nil, nil
	}
	found, err := a.readWorkloads(manifests)
	if err == nil && len(found) == 0 {
		err = errors.New("-f takes workloads, and the input holds none; name a synchronizer or an Argo object as a target")
	}
	fallback, taken := a.namespace(), sets.New(refs...)
	for _, w := range found {
		ref := gate.Ref{Kind: gate.Kind(w.Kind), Namespace: cmp.Or(w.Namespace, fallback), Name: w.Name}
		// Two workloads of one name must not stand in for each other.
		for n := 2; taken.Has(ref); n++ {
			ref.Name = fmt.Sprintf("%s (%d)", w.Name, n)
		}
		taken.Insert(ref)
		refs, workloads = append(refs, ref), append(workloads, gate.FromManifest(ref, w.Requires, w.Template))
	}
	return refs, workloads, err
}

func (o *waitOptions) cacheOptions() (options gate.CacheOptions, err error) {
	if o.fleetKubeconfig != "" {
		if err := o.fleet.Load(o.fleetKubeconfig); err != nil {
			return options, fmt.Errorf("--fleet-kubeconfig: %w", err)
		}
	}
	mirrors, err := parseMirrors(o.mirrors)
	return gate.CacheOptions{Narrow: true, Fleet: o.fleet, Mirrors: mirrors}, err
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

func (a *app) wait(ctx context.Context, args []string, o waitOptions) error {
	refs, workloads, err := a.targets(args, o.manifests)
	if err != nil {
		return err
	}
	options, err := o.cacheOptions()
	if err != nil {
		return err
	}
	client, err := a.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, max(o.timeout, loadTimeout))
	defer cancel()
	var apiErr atomic.Pointer[error]
	options.Report = func(_ gate.Ref, _ gate.Reason, err error) {
		if err != nil {
			apiErr.Store(&err)
		}
	}
	cache := gate.NewCache(ctx, client, options)
	for _, w := range workloads {
		cache.AddManifest(w)
	}

	deadline, stop := context.WithTimeout(ctx, o.timeout)
	defer stop()
	cache.Until(ctx, refs, func(answers []gate.Answer) bool { return !anyHas(answers, gate.NotSynced) })
	answers := cache.Until(deadline, refs, a.showProgress(o.timeout > 0))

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
	unreadable := anyHas(answers, gate.Forbidden) || anyHas(answers, gate.Unavailable)
	switch cause := apiErr.Load(); {
	case cause != nil && unreadable:
		return fmt.Errorf("%w: %w", err, *cause)
	case anyHas(answers, gate.Forbidden):
		return err
	case o.timeout > 0 && deadline.Err() != nil:
		return no{fmt.Errorf("timed out after %s: %w", o.timeout, err)}
	}
	return no{err}
}

// showProgress returns a function that reports whether the wait is over and, if not and aloud is set, tells of each new cause.
func (a *app) showProgress(aloud bool) func([]gate.Answer) bool {
	var shown []string
	return func(answers []gate.Answer) bool {
		waiting := unmet(answers)
		if len(waiting) == 0 || slices.ContainsFunc(answers, isHopeless) || anyHas(answers, gate.Forbidden) {
			return true
		}
		if !aloud || anyHas(answers, gate.NotSynced) {
			return false
		}
		for _, line := range waiting {
			if !slices.Contains(shown, line) {
				a.notify("waiting: %s", line)
			}
		}
		shown = waiting
		return false
	}
}

// isHopeless is false while Argo CD has no answer, since it may be about to mend the synchronizer.
func isHopeless(answer gate.Answer) bool {
	return answer.Has(gate.Stalled) && !answer.Has(gate.NoAnswer)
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
