package admission

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// A ReplicaSet's Events go on the workload that owns it.
// +kubebuilder:rbac:groups=apps,resources=replicasets,verbs=get

const (
	// eventPeriod is the least time between two Events on one workload. In it, a namespace gets
	// at most eventsPerNamespace, since whoever creates a pod can make up its owner.
	eventPeriod, eventsPerNamespace = time.Minute, 20
	// noteLength is the most that an Event's note may have.
	noteLength   = 1024
	eventTimeout = 10 * time.Second
)

// recorder tells a pod's controller of an objection. It writes Events itself, because
// the manager's recorder is the leader's alone and would keep each in memory for minutes.
type recorder struct {
	api client.Client
	log logr.Logger
	// instance names this replica.
	instance string

	mu sync.Mutex
	// told has, for each namespace, the owners that have had an Event since its period began.
	told *utilcache.Expiring
}

// record returns at once.
func (rc *recorder) record(namespace string, owner metav1.OwnerReference, reason, note string) {
	if !isPlausible(owner) || !rc.isDue(namespace, string(owner.UID)+reason) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), eventTimeout)
		defer cancel()
		owner := rc.workloadOf(ctx, namespace, owner)
		err := rc.api.Create(ctx, &eventsv1.Event{
			Namespace: namespace, GenerateName: "allowlistsync-",
			EventTime: metav1.NowMicro(), ReportingController: "allowlistsync", ReportingInstance: rc.instance,
			Type: corev1.EventTypeWarning, Action: "CreatePod", Reason: reason, Note: text.Clip(note, noteLength),
			Regarding: corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID},
		})
		if err != nil {
			rc.log.Error(err, "Cannot record an Event", "namespace", namespace)
		}
	}()
}

// isPlausible makes up for the API server, which puts no limit on these lengths.
func isPlausible(owner metav1.OwnerReference) bool {
	return max(len(owner.APIVersion), len(owner.Kind), len(owner.Name), len(owner.UID)) <= validation.DNS1123SubdomainMaxLength
}

// isDue reports whether an Event may be recorded now, and if so counts it.
func (rc *recorder) isDue(namespace, key string) bool {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	held, found := rc.told.Get(namespace)
	if !found {
		held = map[string]bool{}
		rc.told.Set(namespace, held, eventPeriod)
	}
	told := held.(map[string]bool)
	if told[key] || len(told) == eventsPerNamespace {
		return false
	}
	told[key] = true
	return true
}

// workloadOf returns a pod's owner or, for a ReplicaSet, the Deployment or Rollout that people look at.
func (rc *recorder) workloadOf(ctx context.Context, namespace string, owner metav1.OwnerReference) metav1.OwnerReference {
	replicaSet := &metav1.PartialObjectMetadata{}
	replicaSet.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	if owner.APIVersion != replicaSet.APIVersion || owner.Kind != replicaSet.Kind {
		return owner
	}
	// If this fails, the Event goes on the ReplicaSet.
	_ = rc.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, replicaSet)
	if above := metav1.GetControllerOf(replicaSet); above != nil && isPlausible(*above) {
		return *above
	}
	return owner
}
