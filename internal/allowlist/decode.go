package allowlist

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// ErrTooLarge is the error for a file past MaxFileBytes.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d KiB", MaxFileBytes>>10)

// errEmpty is the error for what a failed export or upload leaves behind.
var errEmpty = errors.New("the file is empty; to withdraw its allowlists, delete it or leave a comment in it")

// Decode returns the allowlists in a YAML or JSON file, or the first fault in
// it. They carry only a name, labels and annotations as metadata. A file with
// only comments, document markers or an empty List is valid and has none.
func Decode(data []byte) ([]*v1.WorkloadAllowlist, error) {
	allowlists, _, err := DecodeWithWarnings(data)
	return allowlists, err
}

// DecodeWithWarnings also returns warnings on what only the file's text shows.
func DecodeWithWarnings(data []byte) (allowlists []*v1.WorkloadAllowlist, warnings []string, err error) {
	if len(data) > MaxFileBytes {
		return nil, nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil, errEmpty
	}
	d := decoder{binder: binder{budget: maxExpandedBytes}, names: map[string]bool{}}
	number, spellsNull := 0, false
	for document, err := range documents(text) {
		number++
		if err == nil && isNull(document) {
			spellsNull = spellsNull || document.Value != ""
			continue
		}
		if err == nil {
			err = d.object(document, true)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
	// jq and yq print null when their query finds nothing.
	if spellsNull && len(d.allowlists) == 0 {
		return nil, nil, errEmpty
	}
	return d.allowlists, d.ignored, nil
}

// decoder collects the allowlists of one file.
type decoder struct {
	binder
	allowlists  []*v1.WorkloadAllowlist
	names       map[string]bool
	patternSize int
}

// list is what kubectl prints for several objects.
type list struct {
	APIVersion string       `json:"apiVersion,omitempty"`
	Kind       string       `json:"kind"`
	Metadata   *yaml.Node   `json:"metadata,omitempty"`
	Items      []*yaml.Node `json:"items,omitempty"`
}

func (d *decoder) object(node *yaml.Node, topLevel bool) error {
	// The kind is judged first: a Deployment should fail for being one, not for its spec.
	kind, err := d.peek(node, "kind")
	if err != nil {
		return err
	}
	switch {
	case kind == v1.WorkloadAllowlistKind:
		return d.allowlist(node)
	case topLevel && (kind == "List" || kind == v1.WorkloadAllowlistKind+"List"):
		return d.list(node)
	case kind == "":
		return d.fault(node, "kind is missing; it must be %s", v1.WorkloadAllowlistKind)
	}
	return d.fault(node, "kind is %.64q; only %s can be installed", kind, v1.WorkloadAllowlistKind)
}

func (d *decoder) list(node *yaml.Node) error {
	var l list
	if err := d.bind(node, reflect.ValueOf(&l).Elem()); err != nil {
		return err
	}
	// A List that stops short of its items was cut off, and must not pass for a withdrawal.
	if l.Items == nil && !d.has(node, "items") {
		return d.faultAt("items", node, "required field is missing; write items: [] for an empty List")
	}
	for i, item := range l.Items {
		if err := d.object(item, false); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (d *decoder) allowlist(node *yaml.Node) error {
	a := &v1.WorkloadAllowlist{}
	if err := d.bind(node, reflect.ValueOf(a).Elem()); err != nil {
		return err
	}
	dropClaims(a)
	if err := d.validate(a); err != nil {
		return err
	}
	if d.names[a.Name] {
		return d.fault(node, "metadata.name: the file defines %q twice", a.Name)
	}
	d.names[a.Name] = true
	d.allowlists = append(d.allowlists, a)
	return nil
}
