package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/document"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

type generateOptions struct {
	policy.GenerateOptions
	workloads   []string
	level       levelFlag
	name, merge string
}

func (a *app) generateCommand() *cobra.Command {
	var o generateOptions
	cmd := &cobra.Command{
		Use:   "generate -f WORKLOADS [--merge FILE]",
		Short: "Print the narrowest allowlist that admits each workload",
		Long: `Print the narrowest allowlist that admits each workload, ready to upload.
It is scoped to the namespace in the manifest, or else to that of -n. With neither,
it applies where a namespace grants it. A workload that needs none gets none, and
the pods of one workload get one together.`,
		Example: `  helm template ./chart | kubectl allowlist generate -n monitoring -f - > agent.yaml
  helm template ./chart-v2 | kubectl allowlist generate -n monitoring -f - --merge agent.yaml > agent.new`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.generate(o) },
	}
	addFilenameFlag(cmd, &o.workloads)
	cmd.Flags().Var(&o.level, "level", "The level of the namespace: baseline, which is the default, restricted or autopilot")
	cmd.Flags().StringVar(&o.name, "name", "", "The allowlist's name, if only one workload needs one")
	cmd.Flags().BoolVar(&o.AnyTag, "any-tag", false, "Allow any tag or digest of each image")
	cmd.Flags().StringVar(&o.merge, "merge", "", "Print this `FILE`, widened just enough to admit the workloads too")
	return cmd
}

// applicant is a workload that needs an allowlist.
type applicant struct {
	inventory.ID
	// name is the one that its allowlist should have.
	name      string
	namespace policy.Namespace
	// pods has those of its pods and templates that need one.
	pods []*policy.Pod
}

func (a *app) applicants(o generateOptions) ([]*applicant, error) {
	objects, err := a.readWorkloads(o.workloads)
	if err != nil {
		return nil, err
	}
	level := o.level.or(policy.Baseline)
	// An old ReplicaSet must not widen the allowlist of its Deployment.
	current := map[inventory.ID]bool{}
	for _, w := range objects {
		current[w.Root] = current[w.Root] || !w.Idle()
	}
	objects = slices.DeleteFunc(objects, func(w *inventory.Object) bool { return w.Idle() && current[w.Root] })
	pods, _ := parallel.Map(objects, func(w *inventory.Object) (*policy.Pod, error) {
		if pod := w.Pod(); len(pod.Violations(level)) > 0 {
			return pod, nil
		}
		return nil, nil
	})
	var all []*applicant
	byRoot := map[inventory.ID]*applicant{}
	for i, w := range objects {
		if byRoot[w.Root] == nil {
			namespace := policy.Namespace{Name: cmp.Or(w.Namespace, *a.kube.Namespace), Level: level, Grants: allowlist.Names{"*"}}
			if given := *a.kube.Namespace; given != "" && given != namespace.Name {
				a.notify("warning: %s names its own namespace, which counts in place of -n %s", w.Root, given)
			}
			byRoot[w.Root] = &applicant{ID: w.Root, name: o.name, namespace: namespace}
			all = append(all, byRoot[w.Root])
		}
		if group := byRoot[w.Root]; pods[i] != nil {
			group.pods, group.name = append(group.pods, pods[i]), cmp.Or(group.name, pods[i].Label(), w.Root.Name)
		}
	}
	all = slices.DeleteFunc(all, func(w *applicant) bool {
		if len(w.pods) == 0 {
			a.notify("%s needs no allowlist", w.ID)
		}
		return len(w.pods) == 0
	})
	if o.name != "" && len(all) > 1 {
		return nil, fmt.Errorf("--name takes one workload, and %d need an allowlist, such as %s and %s", len(all), all[0].ID, all[1].ID)
	}
	return all, nil
}

func (a *app) generate(o generateOptions) error {
	if o.merge == stdin && slices.Contains(o.workloads, stdin) {
		return errors.New("only one of -f and --merge can be standard input")
	}
	applicants, err := a.applicants(o)
	if err != nil {
		return err
	}
	if o.merge != "" {
		return a.merge(o, applicants)
	}
	allowlists, refused := narrowest(applicants, o.GenerateOptions, map[string]bool{})
	if err := a.printAllowlists(allowlists); err != nil || refused == nil {
		return err
	}
	return no{refused}
}

// narrowest returns an allowlist for each applicant that can have one. It gives none a name that is taken.
func narrowest(applicants []*applicant, options policy.GenerateOptions, taken map[string]bool) (allowlists []*v1.WorkloadAllowlist, refused error) {
	generated, errs := make([]*v1.WorkloadAllowlist, len(applicants)), make([]error, len(applicants))
	_ = parallel.Each(len(applicants), func(i int) error {
		w := applicants[i]
		generated[i], errs[i] = w.widen(policy.Generate(w.pods[0], w.name, w.namespace, options), w.pods[1:], options)
		return nil
	})
	// Workloads may share a name. They share an allowlist too if it is the same.
	seen, numbers := map[string]bool{}, map[string]int{}
	for i, list := range generated {
		if errs[i] != nil || seen[allowlist.Digest(list)] {
			continue
		}
		seen[allowlist.Digest(list)] = true
		for wanted := list.Name; taken[list.Name]; list.Name = fmt.Sprintf("%s-%d", wanted, numbers[wanted]+1) {
			numbers[wanted]++
		}
		taken[list.Name] = true
		allowlists = append(allowlists, list)
	}
	return allowlists, errors.Join(errs...)
}

// widen returns an allowlist that the operator would take, and that admits the pods too.
func (w *applicant) widen(list *v1.WorkloadAllowlist, pods []*policy.Pod, options policy.GenerateOptions) (*v1.WorkloadAllowlist, error) {
	compiled, err := policy.Compile(list)
	for _, pod := range pods {
		if err != nil || w.verdict(compiled, pod).Admitted {
			continue
		}
		list = policy.Widen(compiled, pod, w.namespace.Level, options)
		if compiled, err = policy.Compile(list); err == nil && !w.verdict(compiled, pod).Admitted {
			err = errors.New(text.OneLine(w.verdict(compiled, pod).Explain()))
		}
	}
	if err == nil {
		encoded, _ := json.Marshal(list)
		_, err = allowlist.Decode(encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("%s gives no valid allowlist: %w", w.ID, err)
	}
	return list, nil
}

// verdict takes a workload with no namespace to be in the allowlist's.
func (w *applicant) verdict(list *policy.Allowlist, pod *policy.Pod) policy.Verdict {
	ns := w.namespace
	ns.Name = cmp.Or(ns.Name, list.SomeNamespace())
	return policy.NewSet([]*policy.Allowlist{list}, policy.Cluster{}).Decide(pod, ns, time.Now())
}

func (a *app) printAllowlists(allowlists []*v1.WorkloadAllowlist) error {
	if a.output == "json" {
		list := v1.WorkloadAllowlistList{APIVersion: "v1", Kind: "List", Items: []v1.WorkloadAllowlist{}}
		for _, item := range allowlists {
			list.Items = append(list.Items, *item)
		}
		return emit(a, list, nil)
	}
	documents, err := parallel.Map(allowlists, func(item *v1.WorkloadAllowlist) ([]byte, error) { return document.YAML(item) })
	if err != nil {
		return err
	}
	return a.printFile(bytes.Join(documents, []byte("---\n")))
}

func (a *app) printFile(file []byte) error {
	if len(file) > allowlist.MaxFileBytes {
		a.notify("warning: split the output before you upload it, since %v", allowlist.ErrTooLarge)
	}
	_, err := a.Out.Write(file)
	return err
}
