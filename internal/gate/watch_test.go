package gate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// The tests' etcd is too old for an API server to stream a list.
func TestAWatchKeepsWhatAStreamedListNeeds(t *testing.T) {
	for kind, r := range resources {
		t.Run(string(kind), func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, `{"type": "ADDED", "object": {"metadata": {"name": "a", "resourceVersion": "1"}}}
{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2", "annotations": {"k8s.io/initial-events-end": "true"}}}}
{"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}}`)
			}))
			defer server.Close()
			client, err := NewClient(&rest.Config{Host: server.URL})
			require.NoError(t, err)
			w, err := client.watch(t.Context(), r, Ref{Kind: kind}, metav1.ListOptions{})
			require.NoError(t, err)
			defer w.Stop()

			added := (<-w.ResultChan()).Object.(*item)
			assert.Equal(t, Ref{Kind: kind, Name: "a"}, added.object.Ref)
			assert.Equal(t, "1", added.ResourceVersion)
			bookmark := (<-w.ResultChan()).Object.(*item)
			assert.Equal(t, "2", bookmark.ResourceVersion)
			assert.Equal(t, "true", bookmark.Annotations[metav1.InitialEventsAnnotationKey])
			assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject((<-w.ResultChan()).Object)))
		})
	}
}

func TestMalformedTextHarmsOnlyItsOwnObject(t *testing.T) {
	const odd = `{"metadata": {"name": "odd", "managedFields": [{"fieldsV1": {"f:` + "\xff" + `": {}}}]},
"spec": {"template": {"spec": {"nodeSelector": {"\ufffd": "a", "\ufffd": "b"}}}}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			fmt.Fprint(w, `{"type": "ADDED", "object": `+odd+`}`)
		} else {
			fmt.Fprint(w, `{"items": [`+odd+`, {"metadata": {"name": "plain"}}]}`)
		}
	}))
	defer server.Close()
	client, err := NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)

	listed, err := client.List(t.Context(), Ref{Kind: Deployment})
	require.NoError(t, err)
	require.Len(t, listed, 2)
	assert.Equal(t, "odd", listed[0].Name)
	assert.Equal(t, Undecodable, listed[0].Unmet)
	assert.NotEqual(t, Undecodable, listed[1].Unmet)

	w, err := client.watch(t.Context(), resources[Deployment], Ref{Kind: Deployment}, metav1.ListOptions{})
	require.NoError(t, err)
	defer w.Stop()
	assert.Equal(t, listed[0], (<-w.ResultChan()).Object.(*item).object)
}
