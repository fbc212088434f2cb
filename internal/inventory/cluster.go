package inventory

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/allowlistsync/allowlistsync/internal/kubejson"
)

const pageSize = "500"

// kind is one that is listed.
type kind struct{ apiVersion, name, plural string }

var (
	pods         = kind{"v1", "Pod", "pods"}
	podTemplates = kind{"v1", "PodTemplate", "podtemplates"}
	rollouts     = kind{"argoproj.io/v1alpha1", "Rollout", "rollouts"}
	controllers  = []kind{
		{"apps/v1", "DaemonSet", "daemonsets"}, {"apps/v1", "Deployment", "deployments"}, {"apps/v1", "ReplicaSet", "replicasets"},
		{"apps/v1", "StatefulSet", "statefulsets"}, {"batch/v1", "CronJob", "cronjobs"}, {"batch/v1", "Job", "jobs"},
		{"v1", "ReplicationController", "replicationcontrollers"}, rollouts,
	}
)

// Cluster reads one, in pages.
type Cluster struct {
	Client rest.Interface
	// Namespace is empty for all.
	Namespace string
	// Progress is told how many objects have been read.
	Progress func(objects int)

	mu   sync.Mutex
	read int
}

// Visit passes on the pods that run, since they show what was injected. It passes on a workload itself only if
// no pod shows its current template. It goes on past what it cannot read, and returns why for each such thing.
func (c *Cluster) Visit(ctx context.Context, visit func([]*Object)) (unread []error) {
	known := index{}
	keep := func(page []*Object) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, o := range page {
			// There may be thousands of these, and only their owners matter.
			if o.controller != (ID{}) && o.idle {
				o.Template = nil
			}
			known[o.ID] = o
		}
	}
	errs := make([]error, len(controllers))
	var lists sync.WaitGroup
	for i, k := range controllers {
		lists.Go(func() { errs[i] = c.list(ctx, k, keep) })
	}
	lists.Wait()

	running := map[ID]bool{}
	errs = append(errs, c.list(ctx, pods, func(page []*Object) {
		for _, o := range page {
			o.Root = known.rootOf(o)
			running[o.Root], running[o.controller] = true, true
		}
		visit(page)
	}))

	waiting := slices.DeleteFunc(slices.SortedFunc(maps.Values(known), func(a, b *Object) int { return a.Compare(b.ID) }), func(o *Object) bool {
		o.Root = known.rootOf(o)
		ownerIsListed := o.Root != o.ID && known[o.Root] != nil
		shownByItsPods := running[o.ID] && !o.unreleased
		return o.idle || ownerIsListed || shownByItsPods
	})
	if slices.ContainsFunc(waiting, func(o *Object) bool { return o.RefKind == podTemplates.name }) {
		errs = append(errs, c.list(ctx, podTemplates, keep))
	}
	// A Rollout whose workload does not exist makes no pods.
	visit(slices.DeleteFunc(waiting, func(o *Object) bool {
		_, found := known.resolve(o)
		return !found
	}))
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// list decodes each page while the next is on its way.
func (c *Cluster) list(ctx context.Context, k kind, use func([]*Object)) (failure error) {
	pages := make(chan []jsontext.Value)
	var err error
	go func() {
		defer close(pages)
		err = c.fetch(ctx, k, pages)
	}()
	for items := range pages {
		// One object that cannot be read hides no other.
		objects, undecoded := decodeAll("item", items, metav1.TypeMeta{APIVersion: k.apiVersion, Kind: k.name}, 0)
		failure = cmp.Or(failure, undecoded)
		use(objects)
		c.mu.Lock()
		c.read += len(items)
		c.Progress(c.read)
		c.mu.Unlock()
	}
	if k == rollouts && apierrors.IsNotFound(err) {
		return nil
	}
	if err = cmp.Or(err, failure); err != nil {
		return fmt.Errorf("reading %s: %w", k.plural, err)
	}
	return nil
}

func (c *Cluster) fetch(ctx context.Context, k kind, pages chan<- []jsontext.Value) error {
	root := "/apis"
	if k.apiVersion == "v1" {
		root = "/api"
	}
	for next := ""; ; {
		request := c.Client.Get().AbsPath(root, k.apiVersion).NamespaceIfScoped(c.Namespace, c.Namespace != "").Resource(k.plural).
			Param("limit", pageSize).Param("continue", next)
		if k == pods {
			request.Param("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")
		}
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []jsontext.Value `json:"items"`
		}
		if err := kubejson.Fetch(ctx, request, &page); err != nil {
			return err
		}
		pages <- page.Items
		if next = page.Metadata.Continue; next == "" {
			return nil
		}
	}
}
