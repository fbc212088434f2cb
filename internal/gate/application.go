package gate

import (
	"cmp"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// detailLength bounds what is kept of one of Argo's messages.
const detailLength = 300

// Argo CD removes the annotation that asks for a refresh when it has done one.
const refreshPending = "it has been asked to refresh"

// syncState is what the Events need to know of an Application's syncs.
type syncState struct {
	// underWay is set during a sync that is no dry run.
	underWay bool
	// own is the synchronizers that the Application applies itself.
	own []string
}

// FromApplication summarises an Application.
func FromApplication(a *argo.Application) *Object {
	o := newObject(Application, a)
	for _, owner := range a.OwnerReferences {
		if owner.Kind == string(ApplicationSet) {
			o.Set = owner.UID
		}
	}
	if o.Detail = whyNoAnswer(a); o.Detail != "" {
		o.Unmet = NoAnswer
	}
	sync := syncUnderWay(a)
	o.sync = syncState{underWay: sync != nil && !ptr.Deref(sync.DryRun, false), own: ownSynchronizers(a)}

	needs := annotationNeeds(a.Annotations)
	outOfSync := sets.New[string]()
	for _, r := range a.Status.Resources {
		// During a sync that would deadlock a hook which waits on its own Application.
		if sync == nil && r.Status == "OutOfSync" && isSynchronizer(r.Group, r.Kind) {
			outOfSync.Insert(r.Name)
		}
	}
	for _, name := range o.sync.own {
		n := need(Synchronizer, name)
		n.OutOfSync = outOfSync.Has(name)
		needs = append(needs, n)
	}
	if hasOwnSources(sync) {
		// A hydrated source no longer shows the Kustomize settings that it was made with.
		needs = slices.Concat(needs, sourceNeeds(sync.Source, sync.Sources), hydratorNeeds(&a.Spec))
	} else {
		needs = append(needs, specNeeds(&a.Spec)...)
	}
	o.destination = destinationOf(a.Spec.Destination)
	o.Needs = at(o.destination, needs)
	return o.bounded()
}

func isSynchronizer(group, kind string) bool {
	return group == v1.GroupVersion.Group && kind == v1.AllowlistSynchronizerKind
}

// ownSynchronizers returns those among the Application's resources, the hooks of its last sync, and all of a sync under way.
func ownSynchronizers(a *argo.Application) (names []string) {
	for _, r := range a.Status.Resources {
		// One that is waiting to be pruned must not block the sync that prunes it. Argo CD says
		// the same of every hook, though, and of everything while it cannot compare.
		leaving := ptr.Deref(r.RequiresPruning, false) && !ptr.Deref(r.Hook, false) && r.Status != "Unknown"
		if isSynchronizer(r.Group, r.Kind) && !leaving {
			names = append(names, r.Name)
		}
	}
	// The resources show a hook only while it exists, and may be those of another revision than the sync's.
	if state := a.Status.OperationState; state != nil && state.SyncResult != nil {
		for _, r := range state.SyncResult.Resources {
			beingApplied := isUnderWay(state) && r.Status != "Pruned" && r.Status != "PruneSkipped"
			needed := r.HookType != "" || beingApplied
			if needed && isSynchronizer(r.Group, r.Kind) {
				names = append(names, r.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isUnderWay(state *argo.OperationState) bool {
	if state == nil {
		return false
	}
	return state.Phase == "Running" || state.Phase == "Terminating"
}

func hasOwnSources(sync *argo.SyncOperation) bool {
	if sync == nil {
		return false
	}
	return sync.Source != nil || len(sync.Sources) > 0
}

func syncUnderWay(a *argo.Application) *argo.SyncOperation {
	if a.Operation != nil {
		return a.Operation.Sync
	}
	if isUnderWay(a.Status.OperationState) {
		return a.Status.OperationState.Operation.Sync
	}
	return nil
}

// whyNoAnswer says why an Application's status may not show all that it needs, or nothing if it does.
func whyNoAnswer(a *argo.Application) string {
	for _, condition := range a.Status.Conditions {
		if condition.Type == "ComparisonError" || condition.Type == "InvalidSpecError" {
			return condition.Type + ": " + text.Clip(condition.Message, detailLength)
		}
	}
	switch {
	case metav1.HasAnnotation(a.ObjectMeta, "argocd.argoproj.io/refresh"):
		return refreshPending
	case !isCompared(a):
		return "it has not been compared at its current spec"
	case !isHydrated(a):
		return "its current spec has not been hydrated"
	case syncUnderWay(a) != nil && !hasTaskRunning(a.Status.OperationState):
		return "its sync has yet to show the next step"
	}
	return ""
}

// hasTaskRunning is false before a sync has a result, and also while it has deleted a hook and not yet made
// it again, when the hook shows nowhere. A hook that waits on its own Application is a task that runs.
func hasTaskRunning(state *argo.OperationState) bool {
	if !isUnderWay(state) || state.SyncResult == nil {
		return false
	}
	return slices.ContainsFunc(state.SyncResult.Resources, func(r argo.ResourceResult) bool { return r.HookPhase == "Running" })
}

func isCompared(a *argo.Application) bool {
	compared, spec := a.Status.Sync.ComparedTo, &a.Spec
	if compared == nil || compared.Destination != spec.Destination || a.Status.Sync.Status == "Unknown" {
		return false
	}
	switch h := spec.SourceHydrator; {
	case h != nil:
		synced := argo.ApplicationSource{RepoURL: cmp.Or(h.SyncSource.RepoURL, h.DrySource.RepoURL), Path: h.SyncSource.Path, TargetRevision: h.SyncSource.TargetBranch}
		return saysTheSame(compared.Source, &synced)
	case len(spec.Sources) > 0:
		return saysTheSame(compared.Sources, spec.Sources)
	}
	return saysTheSame(compared.Source, spec.Source)
}

func isHydrated(a *argo.Application) bool {
	latest := a.Status.SourceHydrator.CurrentOperation
	if a.Spec.SourceHydrator == nil {
		return true
	}
	return latest != nil && latest.Phase == "Hydrated" && saysTheSame(&latest.SourceHydrator, a.Spec.SourceHydrator)
}

func kustomizeNeeds(k *argo.ApplicationSourceKustomize) []Need {
	if k == nil {
		return nil
	}
	needs := annotationNeeds(k.CommonAnnotations)
	if !ptr.Deref(k.LabelWithoutSelector, false) || ptr.Deref(k.LabelIncludeTemplates, false) {
		needs = append(needs, labelNeeds(k.CommonLabels)...)
	}
	return needs
}

// sourceNeeds follows Argo CD in letting several sources replace the single one.
func sourceNeeds(source *argo.ApplicationSource, sources []argo.ApplicationSource) (needs []Need) {
	if len(sources) == 0 && source != nil {
		return kustomizeNeeds(source.Kustomize)
	}
	for _, source := range sources {
		needs = append(needs, kustomizeNeeds(source.Kustomize)...)
	}
	return needs
}

func hydratorNeeds(spec *argo.ApplicationSpec) []Need {
	if spec.SourceHydrator == nil {
		return nil
	}
	return kustomizeNeeds(spec.SourceHydrator.DrySource.Kustomize)
}

func specNeeds(spec *argo.ApplicationSpec) []Need {
	return append(sourceNeeds(spec.Source, spec.Sources), hydratorNeeds(spec)...)
}

var inCluster = regexp.MustCompile(`^(in-cluster|https://kubernetes\.default\.svc(\.cluster\.local)?(:443)?/?)$`)

// destinationOf is empty for the cluster in which Argo CD runs.
func destinationOf(d argo.ApplicationDestination) string {
	destination := cmp.Or(d.Server, d.Name, "no destination")
	if inCluster.MatchString(destination) {
		return ""
	}
	return text.Clip(destination, detailLength)
}

func at(destination string, needs []Need) []Need {
	for i := range needs {
		needs[i].Destination = destination
	}
	return needs
}
