package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

func (a *app) generateCommand() *cobra.Command {
	var (
		paths []string
		level levelFlag
	)
	cmd := &cobra.Command{
		Use:   "generate -f WORKLOADS",
		Short: "Print the narrowest allowlist that admits each workload",
		Long: `Print the narrowest allowlist that admits each workload, ready to upload.
It is scoped to the namespace in the manifest, or else to that of -n. With neither,
it applies where a namespace grants it. A workload that needs none gets none.`,
		Example: "  helm template ./chart | kubectl allowlist generate -f - > agent.yaml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			workloads, err := a.readWorkloads(paths)
			if err != nil {
				return err
			}
			allowlists, refused := a.generate(workloads, level.or(policy.Baseline))
			if err := a.printAllowlists(allowlists); err != nil || refused == nil {
				return err
			}
			return no{refused}
		},
	}
	addFilenameFlag(cmd, &paths)
	cmd.Flags().Var(&level, "level", "The level of the namespace: baseline, which is the default, restricted or autopilot")
	return cmd
}

func (a *app) generate(workloads []workload, level policy.Level) (allowlists []*v1.WorkloadAllowlist, refused error) {
	digests := map[string]string{}
	for _, w := range workloads {
		pod := policy.NewPod(w.Template)
		if len(pod.Violations(level)) == 0 {
			a.notify("%s needs no allowlist", w.workloadID)
			continue
		}
		generated := policy.Generate(pod, w.Name, policy.Namespace{Name: cmp.Or(w.Namespace, *a.kube.Namespace), Level: level})
		// Workloads may share a name. They share an allowlist too if it is the same.
		for wanted, n := generated.Name, 2; digests[generated.Name] != "" && digests[generated.Name] != allowlist.Digest(generated); n++ {
			generated.Name = fmt.Sprintf("%s-%d", wanted, n)
		}
		if digests[generated.Name] != "" {
			continue
		}
		encoded, err := json.Marshal(generated)
		if err == nil {
			_, err = allowlist.Decode(encoded)
		}
		if err != nil {
			refused = errors.Join(refused, fmt.Errorf("%s gives no valid allowlist: %w", w.workloadID, err))
			continue
		}
		digests[generated.Name] = allowlist.Digest(generated)
		allowlists = append(allowlists, generated)
	}
	return allowlists, refused
}

func (a *app) printAllowlists(allowlists []*v1.WorkloadAllowlist) error {
	if a.output == "json" {
		list := v1.WorkloadAllowlistList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []v1.WorkloadAllowlist{}}
		for _, item := range allowlists {
			list.Items = append(list.Items, *item)
		}
		return emit(a, list, nil)
	}
	documents, err := inParallel(allowlists, func(item *v1.WorkloadAllowlist) (string, error) {
		data, err := yaml.Marshal(item)
		return string(data), err
	})
	if err != nil {
		return err
	}
	out := strings.Join(documents, "---\n")
	if len(out) > allowlist.MaxFileBytes {
		a.notify("warning: split the output before you upload it, since %v", allowlist.ErrTooLarge)
	}
	_, err = fmt.Fprint(a.Out, out)
	return err
}
