// Package kubejson decodes Kubernetes objects that anybody may have written.
package kubejson

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Parsing 1e-999999999 takes hours. The API server stores it as text in a custom resource, such as a Rollout.
const maxQuantityLength = 128

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

var boundQuantities = json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, quantity *resource.Quantity) error {
	if len(data) > maxQuantityLength || hugeExponent.Match(data) {
		return errors.New("the quantity has too many digits")
	}
	return quantity.UnmarshalJSON(data)
}))

// Unmarshal takes time in proportion to the data. Like the API server, it tells case apart and ignores unknown fields.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, boundQuantities) }

// Skim decodes what surrounds or names objects, and leaves malformed text for Unmarshal to refuse in that object alone.
// The API server takes map keys that are not UTF-8 as protobuf. Its JSON then has them raw in managedFields, and as
// U+FFFD elsewhere, which can repeat a key.
func Skim(data []byte, into any) error {
	return json.Unmarshal(data, into, boundQuantities, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}
