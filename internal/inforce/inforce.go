// Package inforce knows which allowlists count, and how fresh that knowledge is.
//
// counts.go has the rule for one allowlist.
//
// A watch can fall behind without any sign, so a View is never taken on its word. Each is
// confirmed by a request that began at a known time, and callers say how old a one they accept.
// For the allowlists, confirm.go shares such checks among callers, check.go makes one, and snapshot.go has what it confirms.
package inforce

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

const (
	// MaxAge is the oldest View by which a pod may be admitted.
	MaxAge = 2 * time.Second
	// heartbeat keeps the allowlists within MaxAge, even when a check takes its whole quietPeriod.
	heartbeat = 500 * time.Millisecond
	// versionInterval is how soon an upgrade of the control plane is noticed.
	versionInterval = 5 * time.Minute
)

// View is all that a verdict on a pod in one namespace depends on.
type View struct {
	Allowlists *policy.Set
	Namespace  policy.Namespace
}

// Equal reports whether two Views are sure to give the same verdicts.
func (v View) Equal(other View) bool {
	return v.Allowlists == other.Allowlists && v.Namespace.Level == other.Namespace.Level && slices.Equal(v.Namespace.Grants, other.Namespace.Grants)
}

// Source gives Views. It is safe for concurrent use.
type Source struct {
	watch     toolscache.SharedInformer
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient
	mirrors   []policy.Mirror

	clusterVersion atomic.Pointer[version.Version]
	// confirmed gets a later time only from a check, of which checks lets one run at a time.
	confirmed atomic.Pointer[confirmation]
	checks    singleflight.Group
	// waiters counts the callers that wait for a check.
	waiters atomic.Int32
	// takingNews keeps many callers from each building the same snapshot.
	takingNews sync.Mutex
	// namespaces holds a namespaceReading for each that was read within MaxAge.
	namespaces *utilcache.Expiring
}

// NewSource returns a Source that goes by a watch of all WorkloadAllowlists, which others may share.
func NewSource(ctx context.Context, watch toolscache.SharedInformer, config *rest.Config, mirrors []policy.Mirror) (_ *Source, err error) {
	s := &Source{watch: watch, mirrors: mirrors, namespaces: utilcache.NewExpiring()}
	s.confirmed.Store(&confirmation{snapshot: &snapshot{}})
	if s.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if s.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	return s, s.readClusterVersion(ctx)
}

// Run keeps the knowledge fresh until ctx ends, so that a pod seldom has to wait for a check.
func (s *Source) Run(ctx context.Context) error {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.readClusterVersion(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Going on with the version last read")
		}
	}, versionInterval)
	// A failure shows in Age, and to whoever asks for a View.
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-s.joinCheck():
		case <-ctx.Done():
		}
	}, heartbeat)
	return nil
}

func (s *Source) readClusterVersion(ctx context.Context) error {
	info, err := s.discovery.ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("reading the cluster's version: %w", err)
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return err
	}
	// The same version keeps its address, by which a snapshot knows that it still holds.
	if held := s.clusterVersion.Load(); held == nil || !held.EqualTo(parsed) {
		s.clusterVersion.Store(parsed)
	}
	return nil
}

// Loaded reports whether the allowlists have been confirmed at least once.
func (s *Source) Loaded() bool { return !s.confirmed.Load().at.IsZero() }

// Age is the time since the allowlists were last known to be current, or 0 before they are Loaded.
func (s *Source) Age() time.Duration {
	if !s.Loaded() {
		return 0
	}
	return time.Since(s.confirmed.Load().at)
}

// View returns one that shows every change made before since. It asks the API server if it has none.
func (s *Source) View(ctx context.Context, namespace string, since time.Time) (View, error) {
	if s.confirmed.Load().at.Before(since) {
		// The check runs while the namespace is read.
		s.joinCheck()
	}
	ns, err := s.Namespace(ctx, namespace, since)
	if err != nil {
		return View{}, err
	}
	allowlists, err := s.Allowlists(ctx, since)
	return View{allowlists, ns}, err
}

// Allowlists is the part of View that needs no namespace.
func (s *Source) Allowlists(ctx context.Context, since time.Time) (*policy.Set, error) {
	current, err := s.confirm(ctx, since)
	if err != nil {
		return nil, err
	}
	return current.set(), nil
}

// namespaceReading is a namespace as it was at some time after at.
type namespaceReading struct {
	policy.Namespace
	at time.Time
}

// Namespace is the part of View that needs no allowlists.
func (s *Source) Namespace(ctx context.Context, name string, since time.Time) (policy.Namespace, error) {
	if held, found := s.namespaces.Get(name); found && !held.(namespaceReading).at.Before(since) {
		return held.(namespaceReading).Namespace, nil
	}
	began := time.Now()
	object, err := s.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return policy.Namespace{}, fmt.Errorf("reading the namespace: %w", err)
	}
	ns := policy.ReadNamespace(object)
	s.namespaces.Set(name, namespaceReading{ns, began}, MaxAge)
	return ns, nil
}
