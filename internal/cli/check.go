package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/crds"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// checkResult is the output of check.
type checkResult struct {
	Workloads    []workloadVerdict `json:"workloads"`
	NotEvaluated []string          `json:"notEvaluated"`
}

type workloadVerdict struct {
	workloadID
	policy.Verdict
}

func addFilenameFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "A file or directory of workloads, or - for standard input; may be repeated")
	_ = cmd.MarkFlagRequired("filename")
}

func (a *app) checkCommand() *cobra.Command {
	var (
		workloads, allowlists []string
		kubeVersion           string
	)
	cmd := &cobra.Command{
		Use:   "check -f WORKLOADS [--allowlist PATH]",
		Short: "Say whether each workload's pods would be admitted",
		Long: `Say whether each workload's pods would be admitted, and if not, why.
With --allowlist it needs no cluster. Without, it uses the cluster's allowlists.`,
		Example: "  helm template ./chart | kubectl allowlist check -f - --allowlist allowlists/",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if slices.Contains(workloads, stdin) && slices.Contains(allowlists, stdin) {
				return errors.New("only one of -f and --allowlist can be standard input")
			}
			found, err := a.readWorkloads(workloads)
			if err != nil {
				return err
			}
			var objects []*v1.WorkloadAllowlist
			if len(allowlists) > 0 {
				objects, err = a.allowlistsInFiles(allowlists)
			} else {
				objects, err = a.allowlistsInCluster(cmd.Context(), &kubeVersion)
			}
			if err != nil {
				return err
			}
			return a.check(found, objects, kubeVersion)
		},
	}
	addFilenameFlag(cmd, &workloads)
	cmd.Flags().StringArrayVar(&allowlists, "allowlist", nil, "A file or directory of allowlists, or -; may be repeated")
	cmd.Flags().StringVar(&kubeVersion, "kube-version", "", "The Kubernetes version to compare minGKEVersion with, in place of the cluster's")
	return cmd
}

func (a *app) check(workloads []workload, allowlists []*v1.WorkloadAllowlist, kubeVersion string) error {
	result := checkResult{NotEvaluated: slices.Clone(policy.NotEvaluated)}
	cluster, err := version.ParseGeneric(kubeVersion)
	if err != nil && kubeVersion != "" {
		return fmt.Errorf("--kube-version: %w", err)
	}
	if cluster == nil && slices.ContainsFunc(allowlists, func(a *v1.WorkloadAllowlist) bool { return a.MinGKEVersion != "" }) {
		result.NotEvaluated = append(result.NotEvaluated, "minGKEVersion (give --kube-version)")
	}
	compiled, _ := inParallel(allowlists, func(a *v1.WorkloadAllowlist) (*policy.Allowlist, error) { return policy.Compile(a), nil })
	set := policy.NewSet(compiled, cluster)
	result.Workloads, _ = inParallel(workloads, func(w workload) (workloadVerdict, error) {
		return workloadVerdict{w.workloadID, set.Decide(policy.NewPod(w.Template))}, nil
	})
	if err := emit(a, result, printVerdicts); err != nil {
		return err
	}
	if refused := slices.DeleteFunc(result.Workloads, func(v workloadVerdict) bool { return v.Admitted }); len(refused) > 0 {
		return no{fmt.Errorf("%d of %s would be refused", len(refused), text.Count(len(workloads), "workload"))}
	}
	return nil
}

func (a *app) allowlistsInFiles(paths []string) (allowlists []*v1.WorkloadAllowlist, err error) {
	files, err := a.readAllowlists(paths)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		switch {
		case file.clash:
			a.notify("warning: %s is left out, as the operator would leave it: %v", file.name, file.invalid)
		case file.invalid != nil:
			return nil, fmt.Errorf("%s: %w", file.name, file.invalid)
		default:
			allowlists = append(allowlists, file.allowlists...)
		}
	}
	return allowlists, nil
}

// allowlistsInCluster returns those that the cluster's admission counts, and sets kubeVersion if it is empty.
func (a *app) allowlistsInCluster(ctx context.Context, kubeVersion *string) (allowlists []*v1.WorkloadAllowlist, err error) {
	client, err := a.client()
	if err != nil {
		return nil, fmt.Errorf("%w; to check without a cluster, give --allowlist", err)
	}
	list, err := fetch[v1.WorkloadAllowlistList](ctx, client.Request("GET", gate.Ref{Kind: gate.Allowlist}))
	if err != nil {
		return nil, fmt.Errorf("%w; to check without a cluster, give --allowlist", explainList(gate.Allowlist, err))
	}
	info, err := fetch[apiversion.Info](ctx, client.REST().Get().AbsPath("/version"))
	if err != nil {
		return nil, err
	}
	*kubeVersion = cmp.Or(*kubeVersion, info.GitVersion)
	var others []*v1.WorkloadAllowlist
	for i := range list.Items {
		if item := &list.Items[i]; allowlist.Installed(item) {
			allowlists = append(allowlists, item)
		} else {
			others = append(others, item)
		}
	}
	if len(others) == 0 {
		return allowlists, nil
	}
	// On GKE all allowlists count.
	if google, err := crds.AreGoogles(ctx, client.REST()); err != nil || google {
		return append(allowlists, others...), err
	}
	a.notify("warning: leaving out %s that the operator did not install, such as %s", text.Count(len(others), "allowlist"), others[0].Name)
	return allowlists, nil
}

func printVerdicts(p *printer, result checkResult) {
	for _, v := range result.Workloads {
		switch {
		case !v.Admitted:
			p.line("%s: %s", v.workloadID, red("refused"))
			for _, line := range v.Explain() {
				p.line("  %s", line)
			}
		case v.Allowlist != "":
			p.line("%s: %s by %s", v.workloadID, green("admitted"), v.Allowlist)
		default:
			p.line("%s: %s, needs no allowlist", v.workloadID, green("admitted"))
		}
	}
	if len(result.Workloads) == 0 {
		p.line("The input holds no workload.")
	}
	p.line("Not evaluated: %s", strings.Join(result.NotEvaluated, ", "))
}
