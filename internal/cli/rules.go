package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/crds"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// rules is what workloads are judged by.
type rules struct {
	allowlists []*policy.Allowlist
	// strangers is the allowlists in the cluster that do not count.
	strangers []string
	// kubeVersion is empty if it is not known.
	kubeVersion string
	// google is set on GKE, and fromFiles without a cluster. Either way, every namespace is alike.
	google, fromFiles bool
	namespaces        map[string]policy.Namespace
	// lackLevel has the namespaces that have a mode and no level.
	lackLevel sets.Set[string]
}

// namespace takes one that does not exist yet for one with no labels and no grants.
func (r *rules) namespace(name string) policy.Namespace {
	switch ns, exists := r.namespaces[name]; {
	case r.google:
		return inforce.GKENamespace(name)
	case r.fromFiles:
		return policy.Namespace{Name: name, Level: policy.Baseline, Grants: allowlist.Names{"*"}}
	case exists:
		return ns
	}
	return policy.ReadNamespace(&metav1.ObjectMeta{Name: name})
}

func (a *app) rulesInFiles(paths []string) (rules, error) {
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
	compiled, err := parallel.Map(objects, policy.Compile)
	return rules{allowlists: compiled, fromFiles: true}, err
}

// rulesInCluster returns what the cluster's admission goes by in some namespaces.
func (a *app) rulesInCluster(ctx context.Context, namespaces []string) (rules, error) {
	var found rules
	client, err := a.client()
	if err == nil {
		found, err = allowlistsInCluster(ctx, client)
	}
	if err != nil {
		return found, fmt.Errorf("%w; to check without a cluster, give --allowlist", err)
	}
	a.warnOfStrangers(found)
	for _, name := range namespaces {
		if err := found.getNamespace(ctx, client, name); err != nil && !apierrors.IsNotFound(err) {
			return found, err
		}
	}
	return found, nil
}

// allowlistsInCluster returns rules that know no namespace yet.
func allowlistsInCluster(ctx context.Context, client *gate.Client) (rules, error) {
	list, err := fetch[v1.WorkloadAllowlistList](ctx, client.Request("GET", gate.Ref{Kind: gate.Allowlist}))
	if err != nil {
		return rules{}, explainList(gate.Allowlist, err)
	}
	info, err := fetch[apiversion.Info](ctx, client.REST().Get().AbsPath("/version"))
	if err != nil {
		return rules{}, err
	}
	found := rules{kubeVersion: info.GitVersion, namespaces: map[string]policy.Namespace{}, lackLevel: sets.New[string]()}
	if found.google, err = crds.AreGoogles(ctx, client.REST()); err != nil {
		return rules{}, err
	}
	compiled, _ := parallel.Map(list.Items, func(item v1.WorkloadAllowlist) (*policy.Allowlist, error) { return found.compile(&item), nil })
	for i, item := range compiled {
		if item != nil {
			found.allowlists = append(found.allowlists, item)
		} else {
			found.strangers = append(found.strangers, list.Items[i].Name)
		}
	}
	return found, nil
}

func (r *rules) compile(a *v1.WorkloadAllowlist) *policy.Allowlist {
	if a.ManagedFields = nil; r.google {
		return inforce.CompileAsGKE(a)
	}
	return inforce.Compile(a)
}

func (a *app) warnOfStrangers(r rules) {
	if len(r.strangers) > 0 {
		a.notify("warning: leaving out %s that the operator did not install, such as %s", text.Count(len(r.strangers), "allowlist"), r.strangers[0])
	}
}

func (r *rules) getNamespace(ctx context.Context, client *gate.Client, name string) error {
	if r.google {
		return nil
	}
	object, err := client.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the grants of the namespace %s: %w", name, err)
	}
	r.addNamespace(object)
	return nil
}

// listNamespaces reads all of them, or only one, which must exist: a slip in its name must not pass for a clean namespace.
func (r *rules) listNamespaces(ctx context.Context, client *gate.Client, only string) error {
	if only != "" {
		return r.getNamespace(ctx, client, only)
	}
	list, err := client.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("reading the grants of namespaces: %w", err)
	}
	for i := range list.Items {
		r.addNamespace(&list.Items[i])
	}
	return nil
}

func (r *rules) addNamespace(object *metav1.PartialObjectMetadata) {
	r.namespaces[object.Name] = policy.ReadNamespace(object)
	if metav1.HasLabel(object.ObjectMeta, v1.ModeLabel) && !metav1.HasLabel(object.ObjectMeta, v1.LevelLabel) {
		r.lackLevel.Insert(object.Name)
	}
}

// parseCluster leaves the version out if it is empty.
func parseCluster(mirrors []string, kubeVersion string) (cluster policy.Cluster, err error) {
	if cluster.Mirrors, err = parseMirrors(mirrors); err != nil || kubeVersion == "" {
		return cluster, err
	}
	if cluster.Version, err = version.ParseGeneric(kubeVersion); err != nil {
		return cluster, fmt.Errorf("--kube-version: %w", err)
	}
	return cluster, nil
}
