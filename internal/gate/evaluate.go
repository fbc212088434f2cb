package gate

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// world is the clusters as an evaluation sees them.
type world interface {
	// object returns one that exists, or else why there is none.
	object(Ref) (*Object, Reason)
	// ownedBy returns the names of the Applications that a set owns, or why they are not known.
	ownedBy(set *Object) ([]string, Reason)
	// clusterOf returns the Cluster of a Ref for one of Argo CD's destinations, if that cluster can be seen.
	clusterOf(destination string) (cluster string, visible bool)
}

// enforcement is what a verdict on pods takes. Each method may instead say why it is not known.
type enforcement interface {
	// allowlists returns a way to get those that count in the cluster at hand.
	allowlists(*clusterFacts) (func() *policy.Set, Reason)
	template(workload *Object) ([]byte, Reason)
}

// evaluation says what an object needs and whether it is there. Whatever cannot be judged keeps the gate closed.
// It reads the world in evaluate, which is quick. The verdict on pods may not be, so that waits for answer.
type evaluation struct {
	world world
	// Without enforcement an allowlist only has to exist, and pods get no verdict.
	enforcement enforcement
	now         time.Time
	// ownNamespace is never enforced.
	ownNamespace string

	judged       sets.Set[Need]
	requirements []Requirement
	pods         *pendingVerdict
	// admittedBy is set by answer.
	admittedBy []string
}

type pendingVerdict struct {
	// of is the object that was asked about, and workload the one that has its pods.
	of         Ref
	workload   *Object
	namespace  policy.Namespace
	allowlists func() *policy.Set
}

func (e *evaluation) evaluate(ref Ref) {
	e.judged = sets.New[Need]()
	if !ref.Kind.Namespaced() {
		e.judge(Need{Ref: ref})
		return
	}
	object := e.find(ref)
	if object == nil {
		return
	}
	if ref.Kind == ApplicationSet {
		e.expandSet(object)
		return
	}
	e.judgeAll(object.Needs)
	if object.Workload != nil {
		if object = e.find(*object.Workload); object == nil {
			return
		}
		e.judgeAll(object.Needs)
	}
	e.prepareVerdict(ref, object)
}

func (e *evaluation) unmet(ref Ref, reason Reason, detail string) {
	e.requirements = append(e.requirements, Requirement{Ref: ref, Reason: reason, Detail: detail})
}

func (e *evaluation) met(ref Ref) {
	e.requirements = append(e.requirements, Requirement{Ref: ref, Met: true, Reason: Met})
}

// find records what is wrong with an object, if anything. It returns nil unless the object has more to say.
func (e *evaluation) find(ref Ref) *Object {
	object, absent := e.world.object(ref)
	if object == nil {
		e.unmet(ref, absent, "")
		return nil
	}
	if object.Unmet != "" {
		e.unmet(ref, object.Unmet, object.Detail)
	}
	if object.Unmet != "" && object.Unmet != NoAnswer {
		return nil
	}
	return object
}

func (e *evaluation) expandSet(set *Object) {
	owned, unreadable := e.world.ownedBy(set)
	if unreadable != "" && unreadable != NotInstalled {
		e.unmet(Ref{Kind: Application, Namespace: set.Namespace, Name: "*"}, unreadable, "")
	}
	destinations := sets.New[string]()
	// The set may know of an Application that has not been seen yet, and the other way round.
	for name := range sets.New(slices.Concat(owned, set.Generated)...) {
		if application := e.find(Ref{Kind: Application, Namespace: set.Namespace, Name: name}); application != nil {
			destinations.Insert(application.destination)
			e.judgeAll(application.Needs)
		}
	}
	for _, need := range set.Needs {
		switch filledIn := len(destinations) > 0; {
		case need.Unjudged == Templated && filledIn:
		case need.Destination != wherever:
			e.judge(need)
		case filledIn:
			for destination := range destinations {
				e.judge(Need{Ref: need.Ref, Unjudged: need.Unjudged, Destination: destination})
			}
		default:
			e.judge(Need{Ref: need.Ref, Unjudged: Templated})
		}
	}
}

func (e *evaluation) judgeAll(needs []Need) {
	for _, need := range needs {
		e.judge(need)
	}
}

func (e *evaluation) judge(need Need) {
	if cluster, visible := e.world.clusterOf(need.Destination); visible {
		need.Cluster = cluster
	} else {
		need.Cluster, need.Unjudged = need.Destination, OtherCluster
	}
	// One cluster may have several names.
	need.Destination = ""
	if e.judged.Has(need) {
		return
	}
	e.judged.Insert(need)
	if need.Unjudged != "" {
		e.unmet(need.Ref, need.Unjudged, "")
		return
	}
	switch object := e.find(need.Ref); {
	case object == nil:
	case need.OutOfSync:
		e.unmet(need.Ref, OutOfSync, "")
	case need.Kind == Allowlist && e.enforcement != nil:
		e.judgeAllowlist(need.Ref, object)
	default:
		e.met(need.Ref)
	}
}

// factsOf returns nil, and records why, if they are not known.
func (e *evaluation) factsOf(cluster string) *clusterFacts {
	if object := e.find(Ref{Kind: clusterKind, Cluster: cluster}); object != nil {
		return object.cluster
	}
	return nil
}

// judgeAllowlist goes by what the cluster's enforcement counts.
func (e *evaluation) judgeAllowlist(ref Ref, object *Object) {
	facts := e.factsOf(ref.Cluster)
	switch {
	case facts == nil:
	case facts.google:
		e.met(ref)
	case object.compiled() == nil:
		e.unmet(ref, NotInForce, "the operator did not install it, or it has been changed since")
	default:
		if why := object.compiled().Unusable(facts.version, e.now); why != "" {
			e.unmet(ref, NotInForce, why)
		} else {
			e.met(ref)
		}
	}
}

// prepareVerdict gathers what the verdict on a workload's pods takes, if they could be refused.
func (e *evaluation) prepareVerdict(of Ref, workload *Object) {
	if e.enforcement == nil || workload.pods == nil || of.Namespace == e.ownNamespace {
		return
	}
	facts := e.factsOf("")
	if facts == nil {
		return
	}
	// On GKE the verdict is Google's, and a guess at it must not hold up a Rollout. It is given only on request.
	if facts.google && !workload.manifest {
		return
	}
	namespace := inforce.GKENamespace(of.Namespace)
	if !facts.google {
		object := e.find(Ref{Kind: namespaceKind, Name: of.Namespace})
		if object == nil || !object.namespace.Enforced {
			return
		}
		namespace = *object.namespace
	}
	if !slices.Contains(workload.pods.refusedAt, namespace.Level) {
		return
	}
	allowlists, unreadable := e.enforcement.allowlists(facts)
	if unreadable != "" {
		e.unmet(Ref{Kind: Allowlist, Name: "*"}, unreadable, "")
		return
	}
	e.pods = &pendingVerdict{of, workload, namespace, allowlists}
}

func (e *evaluation) answer(ctx context.Context) Answer {
	if e.pods != nil {
		e.giveVerdict(ctx, e.pods)
	}
	return newAnswer(e.requirements)
}

func (e *evaluation) giveVerdict(ctx context.Context, v *pendingVerdict) {
	template, unknown := e.enforcement.template(v.workload)
	if unknown != "" {
		e.unmet(v.workload.Ref, unknown, "")
		return
	}
	switch verdict, err := decide(ctx, template, v.namespace, v.allowlists); {
	case err != nil:
		e.unmet(v.of, Unavailable, err.Error())
	case verdict.Admitted:
		e.met(v.of)
		e.admittedBy = verdict.Used()
	default:
		e.unmet(v.of, NotAdmitted, text.OneLine(verdict.Explain()))
	}
}
