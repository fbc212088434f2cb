package controllers

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

const (
	allowlistResource    = "workloadallowlists"
	synchronizerResource = "allowlistsynchronizers"

	// requestTimeout turns a request that the API server never answers into a reported failure.
	requestTimeout = 15 * time.Second
	// listTimeout is the API server's own. With an old etcd it decodes every object to list their metadata.
	listTimeout = time.Minute
	// metadataOnly spares both sides from encoding an object that the watch is about to deliver anyway.
	metadataOnly = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
)

// api makes the Controller's requests. It is safe for concurrent use.
type api struct {
	rest     rest.Interface
	metadata metadata.Interface
	uncached client.Reader
}

func newAPI(mgr manager.Manager) (*api, error) {
	config := metadata.ConfigFor(mgr.GetConfig())
	config.GroupVersion, config.APIPath = &v1.GroupVersion, "/apis"
	restClient, err := rest.RESTClientForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	return &api{rest: restClient, metadata: metadataClient, uncached: mgr.GetAPIReader()}, err
}

// send carries out a step, and returns the metadata that was stored, if any.
func (a *api) send(ctx context.Context, name string, step plan.Step) (metav1.ObjectMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch step.Verb {
	case plan.Create:
		return write(ctx, a.rest.Post().Resource(allowlistResource), step.Body())
	case plan.Delete:
		unchanged := &metav1.Preconditions{UID: &step.Installed.UID, ResourceVersion: &step.Installed.ResourceVersion}
		return metav1.ObjectMeta{}, a.metadata.Resource(v1.GroupVersion.WithResource(allowlistResource)).
			Delete(ctx, name, metav1.DeleteOptions{Preconditions: unchanged})
	}
	return write(ctx, a.rest.Put().Resource(allowlistResource).Name(name), step.Body())
}

// storeStatus writes a synchronizer's status. Its resourceVersion ties that to the very spec that was judged.
func (a *api) storeStatus(ctx context.Context, object v1.AllowlistSynchronizer) (metav1.ObjectMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object.APIVersion, object.Kind = v1.GroupVersion.String(), v1.AllowlistSynchronizerKind
	body, err := json.Marshal(&object)
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return write(ctx, a.rest.Put().Resource(synchronizerResource).Name(object.Name).SubResource("status"), body)
}

func write(ctx context.Context, request *rest.Request, body []byte) (metav1.ObjectMeta, error) {
	var stored metav1.PartialObjectMetadata
	// What was stored is checked afterwards, so the API server need not look for unknown fields.
	err := request.Param("fieldValidation", metav1.FieldValidationIgnore).Param("fieldManager", plan.FieldManager).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", metadataOnly, runtime.ContentTypeJSON).
		Body(body).Do(ctx).Into(&stored)
	return stored.ObjectMeta, err
}

// reading is what the API server held under a name at some resourceVersion.
type reading struct {
	// installed is nil if there was no such allowlist.
	installed *plan.Installed
	version   string
}

// read uses a list, since a 404 would not say when the allowlist was absent.
func (a *api) read(ctx context.Context, name string) (*reading, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list v1.WorkloadAllowlistList
	if err := a.uncached.List(ctx, &list, client.MatchingFields{"metadata.name": name}); err != nil {
		return nil, err
	}
	r := &reading{version: list.ResourceVersion}
	if len(list.Items) > 0 {
		r.installed = plan.Inspect(&list.Items[0])
	}
	return r, nil
}

// list returns the metadata of all objects of a kind. A kind whose CRD has been deleted has none.
func (a *api) list(ctx context.Context, resource string) (*metav1.PartialObjectMetadataList, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := a.metadata.Resource(v1.GroupVersion.WithResource(resource)).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return &metav1.PartialObjectMetadataList{}, nil
	}
	return list, err
}

// newer reports whether resourceVersion a is known to come after b.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Trim is the transform for the manager's cache. Of an object's managed fields it
// keeps only what the plan reads: those of other clients, on allowlists.
func Trim(object any) (any, error) {
	switch o := object.(type) {
	case *v1.WorkloadAllowlist:
		o.ManagedFields = slices.DeleteFunc(o.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == plan.FieldManager })
		if len(o.ManagedFields) == 0 {
			o.ManagedFields = nil
		}
	case metav1.Object:
		o.SetManagedFields(nil)
	}
	return object, nil
}
