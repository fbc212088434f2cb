package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// crd is read only to learn when an Argo kind arrives.
const crd Kind = "CustomResourceDefinition"

// resource says where a kind is served and how it is summarised.
type resource struct {
	version      schema.GroupVersion
	plural       string
	metadataOnly bool
	// read summarises the object that decode fills in.
	read func(decode func(into any) error) (*item, error)
}

var resources map[Kind]resource

// The table is filled here because FromRollout, which it holds, also reads it.
func init() {
	resources = map[Kind]resource{
		Synchronizer:   {v1.GroupVersion, "allowlistsynchronizers", false, reader(FromSynchronizer)},
		Allowlist:      {v1.GroupVersion, "workloadallowlists", true, reader(FromAllowlist)},
		Application:    {argo.GroupVersion, "applications", false, reader(FromApplication)},
		ApplicationSet: {argo.GroupVersion, "applicationsets", false, reader(FromApplicationSet)},
		Rollout:        {argo.GroupVersion, "rollouts", false, reader(FromRollout)},
		Deployment:     {appsv1.SchemeGroupVersion, "deployments", false, reader(fromWorkload(Deployment))},
		ReplicaSet:     {appsv1.SchemeGroupVersion, "replicasets", false, reader(fromWorkload(ReplicaSet))},
		PodTemplate:    {corev1.SchemeGroupVersion, "podtemplates", false, reader(fromWorkload(PodTemplate))},
		crd: {schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"}, "customresourcedefinitions", true,
			reader(func(m *metav1.PartialObjectMetadata) *Object { return newObject(crd, m) })},
	}
}

// item carries an Object through client-go's reflector.
type item struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	object *Object
}

// DeepCopyObject may share, because an item is never changed.
func (i *item) DeepCopyObject() runtime.Object { return new(*i) }

func reader[T any, P interface {
	*T
	metav1.Object
}](summarise func(P) *Object) func(func(any) error) (*item, error) {
	return func(decode func(any) error) (*item, error) {
		decoded := P(new(T))
		err := decode(decoded)
		// The API server sends metadata before the spec. With none, the stream
		// is at fault; with it, only this object is.
		if err != nil && decoded.GetResourceVersion() == "" {
			return nil, err
		}
		i := &item{object: summarise(decoded)}
		i.Namespace, i.Name, i.ResourceVersion = decoded.GetNamespace(), decoded.GetName(), decoded.GetResourceVersion()
		if i.Name == "" {
			// A bookmark's annotations mark the end of a streamed list.
			i.Annotations = decoded.GetAnnotations()
		}
		if err != nil {
			i.object.Unmet, i.object.Detail = Undecodable, err.Error()
		}
		return i, nil
	}
}

// Client lists and watches. It reduces each object as it arrives, so thousands
// of large Applications are never in memory together.
type Client struct{ rest rest.Interface }

// NewClient returns a Client. It makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer, config.QPS = scheme.Codecs.WithoutConversion(), -1
	client, err := rest.UnversionedRESTClientFor(config)
	return &Client{client}, err
}

// Request returns a request about a scope's kind, in its namespace.
func (c *Client) Request(verb string, scope Ref) *rest.Request {
	r := resources[scope.Kind]
	root := "/apis"
	if r.version.Group == "" {
		root = "/api"
	}
	return c.rest.Verb(verb).AbsPath(root, r.version.String()).NamespaceIfScoped(scope.Namespace, scope.Namespace != "").Resource(r.plural)
}

// REST returns a client for any other path.
func (c *Client) REST() rest.Interface { return c.rest }

func (c *Client) open(ctx context.Context, scope Ref, options metav1.ListOptions) (io.ReadCloser, error) {
	if scope.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", scope.Name).String()
	}
	accept := "application/json"
	if resources[scope.Kind].metadataOnly {
		accept += ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
		if !options.Watch {
			accept += "List"
		}
	}
	return c.Request("GET", scope).SetHeader("Accept", accept).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
}

func (c *Client) list(ctx context.Context, scope Ref, options metav1.ListOptions) (*metav1.List, error) {
	// "0" would accept a lagging cache, and with it the previous generation's Ready.
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
	body, err := c.open(ctx, scope, options)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	list, stream := &metav1.List{}, json.NewDecoder(body)
	for _, err = stream.Token(); err == nil && stream.More(); {
		var key json.Token
		switch key, err = stream.Token(); {
		case err != nil:
		case key == "metadata":
			err = stream.Decode(&list.ListMeta)
		case key == "items":
			list.Items, err = readItems(stream, resources[scope.Kind])
		default:
			err = stream.Decode(&json.RawMessage{})
		}
	}
	if err == nil {
		// Only the closing brace shows that the list was not cut short.
		_, err = stream.Token()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list of %s: %w", resources[scope.Kind].plural, err)
	}
	return list, nil
}

func readItems(stream *json.Decoder, r resource) (items []runtime.RawExtension, err error) {
	if open, err := stream.Token(); open == nil {
		return nil, err
	}
	for stream.More() {
		i, err := r.read(stream.Decode)
		if err != nil {
			return nil, err
		}
		items = append(items, runtime.RawExtension{Object: i})
	}
	_, err = stream.Token()
	return items, err
}

// List returns the objects in a scope.
func (c *Client) List(ctx context.Context, scope Ref) ([]*Object, error) {
	list, err := c.list(ctx, scope, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := make([]*Object, len(list.Items))
	for i, raw := range list.Items {
		objects[i] = raw.Object.(*item).object
	}
	return objects, nil
}

func (c *Client) watch(ctx context.Context, scope Ref, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := c.open(ctx, scope, options)
	if err != nil {
		return nil, err
	}
	events := &eventDecoder{body: body, stream: json.NewDecoder(body), resource: resources[scope.Kind]}
	return watch.NewStreamWatcher(events, events), nil
}

type eventDecoder struct {
	body     io.Closer
	stream   *json.Decoder
	resource resource
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := d.stream.Decode(&event); err != nil {
		if errors.Is(err, context.Canceled) {
			err = io.EOF
		}
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	i, err := d.resource.read(func(into any) error { return json.Unmarshal(event.Object, into) })
	return event.Type, i, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

func (d *eventDecoder) AsObject(err error) runtime.Object {
	return &metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
}
