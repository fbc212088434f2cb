package main

import (
	"errors"

	"k8s.io/client-go/features"
)

// decodeWatchesInTurn keeps client-go from decoding a hundred objects of a streamed list ahead of the gate, which
// reduces each as it arrives. One Application can take a megabyte, and several times that once decoded.
func decodeWatchesInTurn() error {
	gates, settable := features.FeatureGates().(interface {
		Set(features.Feature, bool) error
	})
	if !settable {
		return errors.New("client-go's features cannot be set")
	}
	return gates.Set(features.WatchListClientConcurrentDecoding, false)
}
