package controllers

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,resourceNames=allowlistsync-refusals,verbs=list;watch;patch,namespace=allowlistsync-system

const (
	// relayName is that of a Lease which nobody holds. A standby changes its time to ask the leader for a look.
	relayName = "allowlistsync-refusals"
	// relaySpacing is the least time between two requests that one replica passes on.
	relaySpacing = time.Second
)

// LookForNewFiles asks for a look at the paths where a file may have appeared. It returns at once, and works on a standby too.
func (c *Controller) LookForNewFiles() {
	select {
	case c.relay.asked <- struct{}{}:
	default:
	}
}

// relay takes those requests to whichever replica leads. It runs on each.
type relay struct {
	controller *Controller
	// asked remembers one request, which stands for all since the last was passed on.
	asked   chan struct{}
	elected <-chan struct{}
	// leases is for the watch, which the timeout of the Lease's own client would cut off.
	leases rest.Interface
}

func newRelay(mgr manager.Manager, c *Controller) (*relay, error) {
	client, err := coordinationclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return &relay{controller: c, asked: make(chan struct{}, 1), elected: mgr.Elected(), leases: client.RESTClient()}, nil
}

func (*relay) NeedLeaderElection() bool { return false }

func (r *relay) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.asked:
		}
		if err := r.passOn(ctx); err != nil && ctx.Err() == nil {
			r.controller.log.Error(err, "Cannot ask the leader to look for new files; trying again")
			r.controller.LookForNewFiles()
		}
		select {
		case <-ctx.Done():
		case <-time.After(relaySpacing):
		}
	}
}

func (r *relay) passOn(ctx context.Context) error {
	lease := r.controller.options.Lease
	if lease == nil || r.leads() {
		r.controller.wantLook()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := lease.LeaseMeta.Namespace
	request := applycoordinationv1.Lease(relayName, namespace).WithSpec(applycoordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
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

func (c *Controller) wantLook() { c.post(func() { c.lookout.ask(time.Now()) }) }

// hearStandbys follows their requests until ctx ends.
func (r *relay) hearStandbys(ctx context.Context) {
	c := r.controller
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType:    &coordinationv1.Lease{},
		ListerWatcher: toolscache.NewListWatchFromClient(r.leases, "leases", c.options.Lease.LeaseMeta.Namespace, fields.OneTermEqualSelector("metadata.name", relayName)),
		Handler:       toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) { c.wantLook() }, UpdateFunc: func(_, _ any) { c.wantLook() }},
	})
	informer.RunWithContext(ctx)
}
