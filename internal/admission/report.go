package admission

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// A ReplicaSet's Events go on the workload that owns it.
// +kubebuilder:rbac:groups=apps,resources=replicasets,verbs=get

const (
	// eventPeriod is the least time between two Events on one workload. In it, a namespace gets
	// at most eventsPerNamespace, since whoever creates a pod can make up its owner.
	eventPeriod, eventsPerNamespace = time.Minute, 20
	// noteLength is the most that an Event's note may have, and logLength what a log line gets.
	noteLength, logLength = 1024, 2048
	// ownerTimeout is how long an Event waits to learn who owns a ReplicaSet.
	ownerTimeout = 5 * time.Second
)

// reporter shows findings to those who never see the response: a controller gets it, and drops its warnings.
type reporter struct {
	log      logr.Logger
	api      client.Reader
	recorder events.EventRecorder

	mu sync.Mutex
	// told has, for each namespace, the owners that have had an Event since its period began.
	told *utilcache.Expiring
}

func (rp *reporter) report(r *request, kind requestKind, decided decision, found finding, err error) {
	countDecision(r.Namespace, kind, decided, found)
	if decided == allowed || decided == allowlisted {
		return
	}
	dryRun := ptr.Deref(r.DryRun, false)
	values := []any{"kind", r.Kind.Kind, "namespace", r.Namespace, "name", r.Name, "user", r.UserInfo.Username, "dryRun", dryRun}
	if found.owner != nil {
		values = append(values, "owner", text.Clip(found.owner.Kind+"/"+found.owner.Name, noteLength))
	}
	if err != nil {
		rp.log.Error(err, "Cannot review the request", values...)
		return
	}
	reason := oneLine(found.objections)
	message, eventReason := "Warned", "PodWouldBeRefused"
	if decided == refused {
		message, eventReason = "Refused", "PodRefused"
	}
	rp.log.Info(message, append(values, "reason", text.Clip(reason, logLength))...)
	if found.owner != nil && !dryRun && rp.isDue(r.Namespace, string(found.owner.UID)+eventReason) {
		go func() {
			rp.recorder.Eventf(rp.workloadOf(r.Namespace, found.owner), nil, corev1.EventTypeWarning, eventReason, "CreatePod", "%s", text.Clip(reason, noteLength))
		}()
	}
}

func oneLine(lines []string) string {
	var joined strings.Builder
	for i, line := range lines {
		if i > 0 && !strings.HasSuffix(lines[i-1], ":") {
			joined.WriteString(";")
		}
		joined.WriteString(" " + strings.TrimSpace(line))
	}
	return strings.TrimSpace(joined.String())
}

// isDue reports whether an Event may be recorded now, and if so counts it.
func (rp *reporter) isDue(namespace, key string) bool {
	rp.mu.Lock()
	defer rp.mu.Unlock()
	held, found := rp.told.Get(namespace)
	if !found {
		held = map[string]bool{}
		rp.told.Set(namespace, held, eventPeriod)
	}
	told := held.(map[string]bool)
	if told[key] || len(told) == eventsPerNamespace {
		return false
	}
	told[key] = true
	return true
}

// workloadOf returns a pod's owner or, for a ReplicaSet, the Deployment or Rollout that people look at.
func (rp *reporter) workloadOf(namespace string, owner *metav1.OwnerReference) *corev1.ObjectReference {
	replicaSet := &metav1.PartialObjectMetadata{}
	replicaSet.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	if owner.APIVersion == replicaSet.APIVersion && owner.Kind == replicaSet.Kind {
		ctx, cancel := context.WithTimeout(context.Background(), ownerTimeout)
		defer cancel()
		// If this fails, the Event goes on the ReplicaSet.
		_ = rp.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, replicaSet)
		if above := metav1.GetControllerOfNoCopy(replicaSet); above != nil {
			owner = above
		}
	}
	return &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID}
}
