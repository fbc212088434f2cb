package controllers

import (
	"context"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,resourceNames=allowlistsync-refusals,verbs=list;watch;patch,namespace=allowlistsync-system

const (
	// relayName is that of a Lease which nobody holds. A standby changes its renewTime to ask
	// the leader for a look, and sets its acquireTime if that is for a newcomer.
	relayName = "allowlistsync-refusals"
	// relaySpacing is the least time between two requests that one replica passes on.
	relaySpacing = time.Second
	// askerMemory is how long a namespace must have been quiet to count as a newcomer.
	askerMemory = 2 * maxLookSpacing
)

// LookForNewFiles asks, for a namespace, for a look at the paths where a file may have appeared. It returns at once, and works on a standby too.
func (c *Controller) LookForNewFiles(namespace string) {
	r := c.relay
	if _, known := r.askers.Get(namespace); !known {
		r.newcomer.Store(true)
	}
	r.askers.Set(namespace, nil, askerMemory)
	r.raise()
}

func (r *relay) raise() {
	select {
	case r.asked <- struct{}{}:
	default:
	}
}

// relay takes those requests to whichever replica leads. It runs on each.
type relay struct {
	controller *Controller
	// asked remembers one request, which stands for all since the last was passed on.
	asked chan struct{}
	// askers has the namespaces that have asked lately. newcomer is set if another has since the last request was passed on.
	askers   *utilcache.Expiring
	newcomer atomic.Bool
	elected  <-chan struct{}
	// leases is for the watch, which the timeout of the Lease's own client would cut off.
	leases rest.Interface
}

func newRelay(mgr manager.Manager, c *Controller) (*relay, error) {
	client, err := coordinationclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return &relay{controller: c, asked: make(chan struct{}, 1), askers: utilcache.NewExpiring(), elected: mgr.Elected(), leases: client.RESTClient()}, nil
}

func (*relay) NeedLeaderElection() bool { return false }

func (r *relay) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.asked:
		}
		newcomer := r.newcomer.Swap(false)
		if err := r.passOn(ctx, newcomer); err != nil && ctx.Err() == nil {
			r.controller.log.Error(err, "Cannot ask the leader to look for new files; trying again")
			r.newcomer.CompareAndSwap(false, newcomer)
			r.raise()
		}
		select {
		case <-ctx.Done():
		case <-time.After(relaySpacing):
		}
	}
}

func (r *relay) passOn(ctx context.Context, newcomer bool) error {
	lease := r.controller.options.Lease
	if lease == nil || r.leads() {
		r.controller.wantLook(newcomer)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := lease.LeaseMeta.Namespace
	request := applycoordinationv1.Lease(relayName, namespace).WithSpec(applycoordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
	if newcomer {
		request.Spec.AcquireTime = request.Spec.RenewTime
	}
	_, err := lease.Client.Leases(namespace).Apply(ctx, request, metav1.ApplyOptions{FieldManager: plan.FieldManager, Force: true})
	return err
}

func (r *relay) leads() bool {
	select {
	case <-r.elected:
		return true
	default:
		return false
	}
}

func (c *Controller) wantLook(newcomer bool) { c.post(func() { c.lookout.ask(time.Now(), newcomer) }) }

// hearStandbys follows their requests until ctx ends.
func (r *relay) hearStandbys(ctx context.Context) {
	c := r.controller
	heard := func(lease any) { c.wantLook(lease.(*coordinationv1.Lease).Spec.AcquireTime != nil) }
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType:    &coordinationv1.Lease{},
		ListerWatcher: toolscache.NewListWatchFromClient(r.leases, "leases", c.options.Lease.LeaseMeta.Namespace, fields.OneTermEqualSelector("metadata.name", relayName)),
		Handler:       toolscache.ResourceEventHandlerFuncs{AddFunc: heard, UpdateFunc: func(_, lease any) { heard(lease) }},
	})
	informer.RunWithContext(ctx)
}
