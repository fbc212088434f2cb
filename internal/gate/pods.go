package gate

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// A Cache keeps at most this many of the templates that it has had to read, each up to this many bytes.
const keptTemplates, maxKeptTemplate = 512, 32 << 10

// pods is what is known of a workload's pod template.
type pods struct {
	// refusedAt has the levels at which they need an allowlist.
	refusedAt []policy.Level
	digest    [sha256.Size]byte
	// template is in protobuf. Lists and watches drop it, or any tenant could fill the manager's memory.
	template []byte
}

// summarisePods returns nil for pods that need no allowlist at any level.
func summarisePods(template *corev1.PodTemplateSpec) *pods {
	pod := policy.NewPod(template)
	loosest := slices.IndexFunc(policy.Levels, func(level policy.Level) bool { return len(pod.Violations(level)) > 0 })
	if loosest < 0 {
		return nil
	}
	// Generated code, which has no way to fail.
	data, _ := template.Marshal()
	return &pods{refusedAt: policy.Levels[loosest:], digest: sha256.Sum256(data), template: data}
}

// template returns a workload's, or else why it is not known.
func (c *Cache) template(workload *Object) ([]byte, Reason) {
	if workload.pods.template != nil {
		return workload.pods.template, ""
	}
	if kept, found := c.templates.Get(workload.pods.digest); found {
		return kept.([]byte), ""
	}
	current, absent := c.read(workload.Ref, time.Now()).object(workload.Ref)
	switch {
	case current == nil:
		return nil, absent
	case current.pods == nil || current.pods.digest != workload.pods.digest:
		// The watch is about to bring that change.
		return nil, Unavailable
	case len(current.pods.template) <= maxKeptTemplate:
		c.templates.Add(current.pods.digest, current.pods.template)
	}
	return current.pods.template, ""
}

// deciding keeps anonymous callers from taking the processors that the webhook needs.
var deciding = make(chan struct{}, 1)

// decide returns the webhook's verdict on a template, unless ctx ends before its turn.
func decide(ctx context.Context, template []byte, namespace policy.Namespace, allowlists func() *policy.Set) (policy.Verdict, error) {
	select {
	case deciding <- struct{}{}:
		defer func() { <-deciding }()
	case <-ctx.Done():
		return policy.Verdict{}, ctx.Err()
	}
	var decoded corev1.PodTemplateSpec
	if err := decoded.Unmarshal(template); err != nil {
		return policy.Verdict{}, err
	}
	return allowlists().Decide(policy.NewPod(&decoded), namespace, time.Now()), nil
}
