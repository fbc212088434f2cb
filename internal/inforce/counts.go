package inforce

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// inUse lets the webhook and the gate share what they compile from one watch. Its keys and values are weak pointers.
var inUse sync.Map

// Compile returns nil for an allowlist that does not count: one that the operator
// did not install, or that has been changed since. a must never change afterwards.
func Compile(a *v1.WorkloadAllowlist) *policy.Allowlist {
	key := weak.Make(a)
	if held, found := inUse.Load(key); found {
		if compiled := held.(weak.Pointer[policy.Allowlist]).Value(); compiled != nil {
			return compiled
		}
	}
	if !allowlist.Installed(a) {
		return nil
	}
	compiled, err := policy.Compile(a)
	if err != nil {
		return nil
	}
	if _, known := inUse.Swap(key, weak.Make(compiled)); !known {
		runtime.AddCleanup(a, inUse.Delete, any(key))
	}
	return compiled
}

// CompileAsGKE is for a cluster whose CRDs are Google's. There every allowlist counts,
// without what only this operator reads: its annotations, and the values of variables.
func CompileAsGKE(a *v1.WorkloadAllowlist) *policy.Allowlist {
	a = a.DeepCopy()
	a.Annotations = map[string]string{v1.NoConnectAnnotation: a.Annotations[v1.NoConnectAnnotation]}
	for _, c := range slices.Concat(a.MatchingCriteria.Containers, a.MatchingCriteria.InitContainers) {
		for i := range c.Env {
			c.Env[i].Value = ""
		}
	}
	// Only those annotations can make it fail.
	compiled, _ := policy.Compile(a)
	return compiled
}

// GKENamespace is any namespace of such a cluster.
func GKENamespace(name string) policy.Namespace {
	return policy.Namespace{Name: name, Enforced: true, Level: policy.Autopilot, Grants: allowlist.Names{"*"}}
}
