package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// liveCluster is a cluster whose running workloads are judged.
type liveCluster struct {
	app       *app
	workloads *inventory.Cluster
	// only is the one namespace that is read, if it is not all.
	only    string
	rules   rules
	cluster policy.Cluster
	set     *policy.Set
	level   levelFlag
	now     time.Time
}

func (a *app) openCluster(ctx context.Context, only string, mirrors []string) (*liveCluster, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	c := &liveCluster{app: a, only: only, now: time.Now(), workloads: &inventory.Cluster{Client: client.REST(), Namespace: only}}
	if c.rules, err = allowlistsInCluster(ctx, client); err != nil {
		return nil, err
	}
	if err := c.rules.listNamespaces(ctx, client, only); err != nil {
		return nil, err
	}
	if c.cluster, err = parseCluster(mirrors, c.rules.kubeVersion); err != nil {
		return nil, err
	}
	c.set = policy.NewSet(c.rules.allowlists, c.cluster)
	return c, nil
}

func (c *liveCluster) namespace(name string) policy.Namespace {
	ns := c.rules.namespace(name)
	ns.Level = c.level.or(ns.Level)
	return ns
}

// visit judges each running pod, and each workload that has none, on all processors. It calls use on one at a time.
func visit[T any](ctx context.Context, c *liveCluster, judge func(*inventory.Object) T, use func(*inventory.Object, T)) (unread []error) {
	progress := c.app.newProgress()
	defer progress.clear()
	c.workloads.Progress = func(objects int) { progress.show("Read " + text.Count(objects, "object")) }
	return c.workloads.Visit(ctx, func(page []*inventory.Object) {
		results, _ := parallel.Map(page, func(o *inventory.Object) (T, error) { return judge(o), nil })
		for i, o := range page {
			use(o, results[i])
		}
	})
}

// incomplete is nil if everything was read.
func incomplete(what string, unread []error) error {
	if len(unread) == 0 {
		return nil
	}
	causes := make([]string, len(unread))
	for i, err := range unread {
		causes[i] = err.Error()
	}
	return fmt.Errorf("%s is incomplete: %s", what, text.First(causes, 3, "; "))
}

// judgement is the verdict on a pod, and what it would take to admit it.
type judgement struct {
	namespace policy.Namespace
	verdict   policy.Verdict
	// label is the allowlist that the pod names.
	label string
	// needs is the allowlists that admit or close it, or would if its namespace granted them.
	needs []string
	// onlyAtAutopilot is set if they do so only at that level, which is how versions with no levels judged.
	onlyAtAutopilot bool
	// outgrown is the allowlist of another version of a pod that none admits. A rollback needs it.
	outgrown *policy.Allowlist
}

func (c *liveCluster) judge(o *inventory.Object) judgement {
	pod, ns := o.Pod(), c.namespace(o.Namespace)
	j := judgement{namespace: ns, verdict: c.set.Decide(pod, ns, c.now), label: pod.Label()}
	if j.verdict.Admitted {
		if len(j.verdict.Violations) > 0 {
			j.needs = c.set.Needed(pod, ns, c.now)
		}
		return j
	}
	ns.Grants = allowlist.Names{"*"}
	j.needs = c.set.Needed(pod, ns, c.now)
	if mayKeepLevel := c.level == "" && c.rules.lackLevel.Has(ns.Name); len(j.needs) == 0 && mayKeepLevel {
		ns.Level = policy.Autopilot
		j.needs = c.set.Needed(pod, ns, c.now)
		j.onlyAtAutopilot = len(j.needs) > 0
	}
	if len(j.needs) == 0 {
		j.outgrown = c.set.Outgrown(pod, j.verdict)
	}
	return j
}

// wants returns the allowlists that should stay for the pod's sake.
func (j judgement) wants() []string {
	if j.outgrown != nil {
		return []string{j.outgrown.Name}
	}
	return j.needs
}
