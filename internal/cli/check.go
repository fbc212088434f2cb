package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// checkResult is the output of check.
type checkResult struct {
	Workloads    []workloadVerdict `json:"workloads"`
	NotEvaluated []string          `json:"notEvaluated"`
}

type workloadVerdict struct {
	inventory.ID
	File string `json:"file"`
	policy.Verdict
}

const filenameUsage = "A file or directory of workloads, or - for standard input; may be repeated"

func addMirrorFlag(cmd *cobra.Command, values *[]string) {
	cmd.Flags().StringArrayVar(values, "image-mirror", nil, "`PREFIX=UPSTREAM`, as on the manager; may be repeated")
}

func parseMirrors(values []string) ([]policy.Mirror, error) {
	mirrors, err := policy.ParseMirrors(values)
	if err != nil {
		return nil, fmt.Errorf("--image-mirror: %w", err)
	}
	return mirrors, nil
}

func addFilenameFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, filenameUsage)
	_ = cmd.MarkFlagRequired("filename")
}

// levelFlag is empty until it is set.
type levelFlag policy.Level

func (l *levelFlag) String() string { return string(*l) }

func (*levelFlag) Type() string { return "level" }

func (l *levelFlag) Set(value string) error {
	if !slices.Contains(policy.Levels, policy.Level(value)) {
		return errors.New("write baseline, restricted or autopilot")
	}
	*l = levelFlag(value)
	return nil
}

func (l *levelFlag) or(otherwise policy.Level) policy.Level {
	return cmp.Or(policy.Level(*l), otherwise)
}

type checkOptions struct {
	workloads, allowlists, mirrors []string
	kubeVersion                    string
	level                          levelFlag
}

func (a *app) checkCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check -f WORKLOADS [--allowlist PATH]",
		Short: "Say whether each workload's pods would be admitted",
		Long: `Say whether each workload's pods would be admitted, and if not, why.
With --allowlist it needs no cluster, and those files count as granted. Without, it
uses the cluster's allowlists, and the level and grants of each workload's namespace.`,
		Example: "  helm template ./chart | kubectl allowlist check -f - -n monitoring --allowlist allowlists/",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.check(cmd.Context(), o) },
	}
	addFilenameFlag(cmd, &o.workloads)
	cmd.Flags().StringArrayVar(&o.allowlists, "allowlist", nil, "A file or directory of allowlists, or -; may be repeated")
	cmd.Flags().StringVar(&o.kubeVersion, "kube-version", "", "The Kubernetes version to compare minGKEVersion with, in place of the cluster's")
	cmd.Flags().Var(&o.level, "level", "baseline, restricted or autopilot, in place of the namespace's; with --allowlist the default is baseline")
	addMirrorFlag(cmd, &o.mirrors)
	return cmd
}

func (a *app) check(ctx context.Context, o checkOptions) error {
	if slices.Contains(o.workloads, stdin) && slices.Contains(o.allowlists, stdin) {
		return errors.New("only one of -f and --allowlist can be standard input")
	}
	workloads, err := a.readWorkloads(o.workloads)
	if err != nil {
		return err
	}
	fallback, namespaces := cmp.Or(a.namespace(), "default"), sets.New[string]()
	for _, w := range workloads {
		namespaces.Insert(cmp.Or(w.Namespace, fallback))
	}
	var found rules
	if len(o.allowlists) > 0 {
		found, err = a.rulesInFiles(o.allowlists)
	} else {
		found, err = a.rulesInCluster(ctx, sets.List(namespaces))
	}
	if err != nil {
		return err
	}
	cluster, err := parseCluster(o.mirrors, cmp.Or(o.kubeVersion, found.kubeVersion))
	if err != nil {
		return err
	}

	result := checkResult{NotEvaluated: slices.Clone(policy.NotEvaluated)}
	if cluster.Version == nil && slices.ContainsFunc(found.allowlists, func(a *policy.Allowlist) bool { return a.MinGKEVersion != "" }) {
		result.NotEvaluated = append(result.NotEvaluated, "minGKEVersion (give --kube-version)")
	}
	set, now := policy.NewSet(found.allowlists, cluster), time.Now()
	result.Workloads, _ = parallel.Map(workloads, func(w *inventory.Object) (workloadVerdict, error) {
		ns := found.namespace(cmp.Or(w.Namespace, fallback))
		ns.Level = o.level.or(ns.Level)
		return workloadVerdict{w.ID, w.File, set.Decide(policy.NewPod(w.Template), ns, now)}, nil
	})
	if err := emit(a, result, printVerdicts); err != nil {
		return err
	}
	if refused := slices.DeleteFunc(result.Workloads, func(v workloadVerdict) bool { return v.Admitted }); len(refused) > 0 {
		return no{fmt.Errorf("%d of %s would be refused", len(refused), text.Count(len(workloads), "workload"))}
	}
	return nil
}

func printVerdicts(p *printer, result checkResult) {
	for _, v := range result.Workloads {
		switch {
		case !v.Admitted:
			p.line("%s: %s", v.ID, red("refused"))
			p.indented(v.Explain())
		case len(v.Used()) > 0:
			p.line("%s: %s by %s", v.ID, green("admitted"), strings.Join(v.Used(), ", "))
		default:
			p.line("%s: %s, needs no allowlist", v.ID, green("admitted"))
		}
	}
	if len(result.Workloads) == 0 {
		p.line("The input holds no workload.")
	}
	p.line("Not evaluated: %s", strings.Join(result.NotEvaluated, ", "))
}
