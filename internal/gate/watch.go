package gate

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/allowlistsync/allowlistsync/internal/kubejson"
)

// watch gives events whose objects are items.
func (c *Client) watch(ctx context.Context, r resource, scope Ref, options metav1.ListOptions) (watch.Interface, error) {
	content := rest.ClientContentConfig{
		ContentType: runtime.ContentTypeJSON,
		Negotiator:  reducer{runtime.NewClientNegotiator(scheme.Codecs.WithoutConversion(), metav1.Unversioned), r},
	}
	options = narrow(options, scope)
	options.Watch = true
	request := about(scope, rest.NewRequestWithClient(c.server, "", content, c.http).Verb(http.MethodGet)).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if r.metadataOnly {
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	}
	return request.Watch(ctx)
}

// reducer takes the place of client-go's decoder for the objects of a watch, so that no unstructured copy is made.
type reducer struct {
	runtime.ClientNegotiator
	resource resource
}

func (r reducer) StreamDecoder(contentType string, params map[string]string) (runtime.Decoder, runtime.Serializer, runtime.Framer, error) {
	_, events, framer, err := r.ClientNegotiator.StreamDecoder(contentType, params)
	return r, events, framer, err
}

// Decode may be called concurrently, and is not told the event's type.
// That of an error holds a Status, and a bookmark an object with only metadata.
func (r reducer) Decode(data []byte, _ *schema.GroupVersionKind, _ runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	var head struct {
		Kind     string `json:"kind"`
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
			Annotations     struct {
				EndOfList string `json:"k8s.io/initial-events-end"`
			} `json:"annotations"`
		} `json:"metadata"`
	}
	if err := kubejson.Skim(data, &head); err != nil {
		return nil, nil, err
	}
	if head.Kind == "Status" {
		status := &metav1.Status{}
		return status, nil, kubejson.Unmarshal(data, status)
	}
	i := r.resource.reduce(data)
	i.ResourceVersion = head.Metadata.ResourceVersion
	if mark := head.Metadata.Annotations.EndOfList; mark != "" {
		i.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: mark}
	}
	return i, nil, nil
}
