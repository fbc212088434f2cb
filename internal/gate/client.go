package gate

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/allowlistsync/allowlistsync/internal/crds"
	"github.com/allowlistsync/allowlistsync/internal/kubejson"
)

// pageSize bounds how many whole objects are in memory together. One Application can take a megabyte.
const pageSize = 200

// Client reads one cluster. It reduces objects as they arrive, so of thousands of large Applications
// only a page, or the hundred that client-go reads ahead in a streamed list, are in memory together.
type Client struct {
	discovery *discovery.DiscoveryClient
	metadata  metadata.Interface
	// A watch has a decoder of its own, so it makes its request from these.
	server *url.URL
	http   *http.Client
}

// NewClient returns a Client. It makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := Client{http: shared}
	var errs [3]error
	c.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, shared)
	c.server, _, errs[1] = rest.DefaultServerUrlFor(config)
	c.metadata, errs[2] = metadata.NewForConfigAndClient(config, shared)
	return &c, errors.Join(errs[:]...)
}

// Request returns a request about a scope's kind, in its namespace.
func (c *Client) Request(verb string, scope Ref) *rest.Request {
	return about(scope, c.REST().Verb(verb))
}

func about(scope Ref, request *rest.Request) *rest.Request {
	r := resources[scope.Kind]
	root := "/apis"
	if r.version.Group == "" {
		root = "/api"
	}
	return request.AbsPath(root, r.version.String()).NamespaceIfScoped(scope.Namespace, scope.Namespace != "").Resource(r.plural)
}

// REST returns a client for any other path.
func (c *Client) REST() rest.Interface { return c.discovery.RESTClient() }

// Namespaces reads their metadata, which has all that enforcement goes by.
func (c *Client) Namespaces() metadata.ResourceInterface {
	return c.metadata.Resource(resources[namespaceKind].address())
}

func narrow(options metav1.ListOptions, scope Ref) metav1.ListOptions {
	if scope.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", scope.Name).String()
	}
	return options
}

// page returns one page of items.
func (c *Client) page(ctx context.Context, r resource, scope Ref, options metav1.ListOptions) (runtime.Object, error) {
	// "0" would accept a lagging cache, and with it the previous generation's Ready. It would also ignore the limit.
	if options = narrow(options, scope); options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
	options.Limit = min(options.Limit, pageSize)
	request := c.Request(http.MethodGet, scope).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if r.metadataOnly {
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	}
	var list metav1.List
	if err := kubejson.Fetch(ctx, request, &list); err != nil {
		return nil, err
	}
	for i, whole := range list.Items {
		list.Items[i] = runtime.RawExtension{Object: r.reduce(whole.Raw)}
	}
	return &list, nil
}

// List returns the objects in a scope. Of allowlists it reads only the metadata, so it cannot tell whether they count.
func (c *Client) List(ctx context.Context, scope Ref) (objects []*Object, err error) {
	r := resources[scope.Kind]
	r.metadataOnly = r.metadataOnly || scope.Kind == Allowlist
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.page(ctx, r, scope, options)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(i runtime.Object) error {
		objects = append(objects, i.(*item).object)
		return nil
	})
	return objects, err
}

// get returns a list of the one object, or of none if it does not exist.
func (c *Client) get(ctx context.Context, ref Ref) ([]*Object, error) {
	data, err := kubejson.Body(ctx, c.Request(http.MethodGet, ref).Name(ref.Name))
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return []*Object{resources[ref.Kind].summarise(data)}, nil
}

// facts returns a list of the one object of clusterKind. It takes google for true if that is set.
func (c *Client) facts(ctx context.Context, google bool) ([]*Object, error) {
	info, err := c.discovery.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	facts := &clusterFacts{google: google}
	if facts.version, err = version.ParseGeneric(info.GitVersion); err == nil && !google {
		facts.google, err = crds.AreGoogles(ctx, c.REST())
	}
	return []*Object{{Kind: clusterKind, cluster: facts}}, err
}
