package gate

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/kubejson"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// resource says where a kind is served and how an object's JSON is summarised.
type resource struct {
	version      schema.GroupVersion
	plural       string
	metadataOnly bool
	summarise    func(data []byte) *Object
}

var resources = map[Kind]resource{
	Synchronizer:   {v1.GroupVersion, "allowlistsynchronizers", false, typed(Synchronizer, FromSynchronizer)},
	Allowlist:      {v1.GroupVersion, "workloadallowlists", false, typed(Allowlist, FromAllowlist)},
	Application:    {argo.GroupVersion, "applications", false, typed(Application, FromApplication)},
	ApplicationSet: {argo.GroupVersion, "applicationsets", false, typed(ApplicationSet, FromApplicationSet)},
	Rollout:        {argo.GroupVersion, "rollouts", false, typed(Rollout, FromRollout)},
	Deployment:     {appsv1.SchemeGroupVersion, "deployments", false, typed(Deployment, fromWorkload(Deployment))},
	ReplicaSet:     {appsv1.SchemeGroupVersion, "replicasets", false, typed(ReplicaSet, fromWorkload(ReplicaSet))},
	PodTemplate:    {corev1.SchemeGroupVersion, "podtemplates", false, typed(PodTemplate, fromWorkload(PodTemplate))},
	namespaceKind:  {corev1.SchemeGroupVersion, "namespaces", true, typed(namespaceKind, fromNamespace)},
	crdKind: {schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"}, "customresourcedefinitions", true,
		typed(crdKind, func(m *metav1.PartialObjectMetadata) *Object { return newObject(crdKind, m) })},
}

func (r resource) address() schema.GroupVersionResource { return r.version.WithResource(r.plural) }

// typed gives each object its Go type by itself, so that one which does not fit harms no other.
func typed[T any](kind Kind, summarise func(*T) *Object) func([]byte) *Object {
	return func(data []byte) *Object {
		object := new(T)
		err := kubejson.Unmarshal(data, object)
		if err == nil {
			// An allowlist is kept whole.
			any(object).(metav1.Object).SetManagedFields(nil)
			return summarise(object)
		}
		// The API server has checked the metadata.
		var m metav1.PartialObjectMetadata
		_ = kubejson.Skim(data, &m)
		o := newObject(kind, &m)
		o.Unmet, o.Detail = Undecodable, text.Clip(err.Error(), detailLength)
		return o
	}
}

// item carries an Object through client-go's pager and reflector.
type item struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	object *Object
}

// DeepCopyObject may share, because an item is never changed.
func (i *item) DeepCopyObject() runtime.Object { return new(*i) }

// reduce returns what is kept of an object from a list or a watch.
func (r resource) reduce(data []byte) *item {
	o := r.summarise(data)
	if o.pods != nil {
		o.pods.template = nil
	}
	return &item{Namespace: o.Namespace, Name: o.Name, object: o}
}
