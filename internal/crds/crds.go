// Package crds tells whether a cluster's CRDs are this project's or Google's.
package crds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

const (
	// synchronizerSchema is the name under which the API server publishes the kind.
	synchronizerSchema = "io.gke.auto.v1." + v1.AllowlistSynchronizerKind
	// ourField is in the status of every release of ours, and not in Google's.
	ourField = "lastHandledSyncRequest"
	// publishWithin is how long the schema of a new CRD may take to be published.
	publishWithin = 10 * time.Second
)

var errNotPublished = errors.New("the API server has not published it")

// AreGoogles reports whether the CRDs are Google's, as they are on GKE. It reads
// the published schema, for which every user has the right.
func AreGoogles(ctx context.Context, client rest.Interface) (bool, error) {
	var (
		google bool
		last   error
	)
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, publishWithin, true, func(context.Context) (bool, error) {
		google, last = read(ctx, client)
		return last == nil, nil
	})
	if err != nil {
		return false, fmt.Errorf("reading the schema of %s: %w", v1.AllowlistSynchronizerKind, last)
	}
	return google, nil
}

type schema struct {
	Properties map[string]schema `json:"properties"`
}

func read(ctx context.Context, client rest.Interface) (google bool, err error) {
	body, err := client.Get().AbsPath("/openapi/v3/apis", v1.GroupVersion.String()).SetHeader("Accept", "application/json").
		Timeout(publishWithin).DoRaw(ctx)
	if err != nil {
		return false, err
	}
	var document struct {
		Components struct {
			Schemas map[string]schema `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return false, err
	}
	synchronizer, published := document.Components.Schemas[synchronizerSchema]
	if !published {
		return false, errNotPublished
	}
	_, ours := synchronizer.Properties["status"].Properties[ourField]
	return !ours, nil
}
