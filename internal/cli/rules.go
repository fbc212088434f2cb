package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/crds"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// rules is what workloads are judged by.
type rules struct {
	allowlists []*policy.Allowlist
	// kubeVersion is empty if it is not known.
	kubeVersion string
	namespaces  map[string]policy.Namespace
}

func alike(names []string, namespace func(name string) policy.Namespace) map[string]policy.Namespace {
	namespaces := map[string]policy.Namespace{}
	for _, name := range names {
		namespaces[name] = namespace(name)
	}
	return namespaces
}

func grantingAll(name string) policy.Namespace {
	return policy.Namespace{Name: name, Level: policy.Baseline, Grants: allowlist.Names{"*"}}
}

func (a *app) rulesInFiles(paths, namespaces []string) (rules, error) {
	files, err := a.readAllowlists(paths)
	if err != nil {
		return rules{}, err
	}
	var objects []*v1.WorkloadAllowlist
	for _, file := range files {
		switch {
		case file.clash:
			a.notify("warning: %s is left out, as the operator would leave it: %v", file.name, file.invalid)
		case file.invalid != nil:
			return rules{}, fmt.Errorf("%s: %w", file.name, file.invalid)
		default:
			objects = append(objects, file.allowlists...)
		}
	}
	compiled, err := inParallel(objects, policy.Compile)
	return rules{allowlists: compiled, namespaces: alike(namespaces, grantingAll)}, err
}

// rulesInCluster returns what the cluster's admission goes by.
func (a *app) rulesInCluster(ctx context.Context, namespaces []string) (rules, error) {
	client, err := a.client()
	if err != nil {
		return rules{}, fmt.Errorf("%w; to check without a cluster, give --allowlist", err)
	}
	list, err := fetch[v1.WorkloadAllowlistList](ctx, client.Request("GET", gate.Ref{Kind: gate.Allowlist}))
	if err != nil {
		return rules{}, fmt.Errorf("%w; to check without a cluster, give --allowlist", explainList(gate.Allowlist, err))
	}
	info, err := fetch[apiversion.Info](ctx, client.REST().Get().AbsPath("/version"))
	if err != nil {
		return rules{}, err
	}
	google, err := crds.AreGoogles(ctx, client.REST())
	if err != nil {
		return rules{}, err
	}
	found := rules{kubeVersion: info.GitVersion}
	if google {
		found.allowlists, _ = inParallel(list.Items, func(item v1.WorkloadAllowlist) (*policy.Allowlist, error) { return inforce.CompileAsGKE(&item), nil })
		found.namespaces = alike(namespaces, inforce.GKENamespace)
		return found, nil
	}
	found.allowlists = a.counting(list.Items)
	found.namespaces, err = readNamespaces(ctx, client, namespaces)
	return found, err
}

func (a *app) counting(installed []v1.WorkloadAllowlist) (counting []*policy.Allowlist) {
	compiled, _ := inParallel(installed, func(item v1.WorkloadAllowlist) (*policy.Allowlist, error) { return inforce.Compile(&item), nil })
	var others []string
	for i, item := range compiled {
		if item != nil {
			counting = append(counting, item)
		} else {
			others = append(others, installed[i].Name)
		}
	}
	if len(others) > 0 {
		a.notify("warning: leaving out %s that the operator did not install, such as %s", text.Count(len(others), "allowlist"), others[0])
	}
	return counting
}

// readNamespaces takes one that does not exist yet for one with no labels and no grants.
func readNamespaces(ctx context.Context, client *gate.Client, names []string) (map[string]policy.Namespace, error) {
	namespaces := map[string]policy.Namespace{}
	for _, name := range names {
		object, err := fetch[metav1.PartialObjectMetadata](ctx, client.REST().Get().AbsPath("/api/v1").Resource("namespaces").Name(name))
		if apierrors.IsNotFound(err) {
			object, err = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading the grants of the namespace %s: %w", name, err)
		}
		namespaces[name] = policy.ReadNamespace(object)
	}
	return namespaces, nil
}
