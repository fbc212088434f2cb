package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=allowlistsync-system

const (
	// LeaseName is the name of the Lease in the manager's namespace.
	LeaseName = "allowlistsync"
	// LeaseDuration is how long after a renewal no other replica takes over.
	LeaseDuration = 15 * time.Second
	// RenewDeadline is how long after a renewal this one writes. The difference is for requests on their way.
	RenewDeadline = 10 * time.Second
)

var errNotLeading = errors.New("this replica is not sure that it still holds the lease")

// Lease is the lock for leader election, which also knows whether it is still held.
//
// Leader election alone only stops a replica some time after it has lost the
// lease. One that was paused would wake up and write from what it knew before.
type Lease struct {
	*resourcelock.LeaseLock
	// renewedAt is when the latest successful renewal was sent, or nil.
	renewedAt atomic.Pointer[time.Time]
	// lost is set for good once the lease has left this replica. Another may have
	// led since, so what this one remembers is no longer to be acted on.
	lost atomic.Bool

	// confirming admits one confirmation at a time, and guards confirmedAt.
	confirming  sync.Mutex
	confirmedAt time.Time
}

// NewLease returns a Lease with a client of its own. It makes no request.
func NewLease(config *rest.Config, namespace string) (*Lease, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	// One request that hangs must leave time for another.
	config.Timeout = RenewDeadline / 2
	client, err := coordinationv1.NewForConfig(config)
	return &Lease{LeaseLock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: LeaseName},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}, err
}

// Get implements resourcelock.Interface.
func (l *Lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	heldByAnother := err == nil && record.HolderIdentity != l.Identity()
	if heldByAnother || apierrors.IsNotFound(err) {
		l.lose()
	}
	return record, raw, err
}

func (l *Lease) lose() {
	if l.renewedAt.Load() != nil {
		l.lost.Store(true)
	}
}

// Create implements resourcelock.Interface.
func (l *Lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Create)
}

// Update implements resourcelock.Interface.
func (l *Lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Update)
}

func (l *Lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	// This stops a release too, which would clear the new leader's lease.
	if l.lost.Load() {
		return errNotLeading
	}
	if record.HolderIdentity != l.Identity() {
		l.lose()
		return send(ctx, record)
	}
	sentAt := time.Now()
	err := send(ctx, record)
	if err == nil {
		l.renewedAt.Store(&sentAt)
	}
	return err
}

// held goes by both clocks, since the monotonic one stands still while a machine sleeps.
func (l *Lease) held() bool {
	at := l.renewedAt.Load()
	return at != nil && !l.lost.Load() && time.Since(*at) < RenewDeadline && time.Since(at.Round(0)) < RenewDeadline
}

// confirm makes sure that the lease was still held when a write was decided on,
// in case of a pause that no clock has noticed. One request serves for all
// writes decided before it. Without leader election there is nothing to confirm.
func (l *Lease) confirm(ctx context.Context, decidedAt time.Time) error {
	if l == nil {
		return nil
	}
	l.confirming.Lock()
	defer l.confirming.Unlock()
	if !l.held() {
		return errNotLeading
	}
	if l.confirmedAt.After(decidedAt) {
		return nil
	}
	askedAt := time.Now()
	lease, err := l.Client.Leases(l.LeaseMeta.Namespace).Get(ctx, l.LeaseMeta.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%w: %s", errNotLeading, err.Error()) // Not wrapped: its 404 or 409 is not about the write.
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") != l.Identity() {
		l.lose()
		return errNotLeading
	}
	l.confirmedAt = askedAt
	return nil
}

// Fence wraps a transport so that it writes no allowlist, status or Event unless
// the lease is held. That is the last place at which a request can be stopped.
func (l *Lease) Fence(next http.RoundTripper) http.RoundTripper { return fence{l, next} }

type fence struct {
	lease *Lease
	next  http.RoundTripper
}

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	leadersOnly := strings.Contains(r.URL.Path, "/apis/"+v1.GroupVersion.Group+"/") || strings.Contains(r.URL.Path, "/apis/events.k8s.io/")
	if r.Method == http.MethodGet || !leadersOnly || f.lease.held() {
		return f.next.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return nil, errNotLeading
}

// WrappedRoundTripper lets client-go reach the transport, to close its connections.
func (f fence) WrappedRoundTripper() http.RoundTripper { return f.next }
