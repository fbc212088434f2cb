package inventory

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allowlistsync/allowlistsync/internal/document"
	"github.com/allowlistsync/allowlistsync/internal/kubejson"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
)

// maxListDepth bounds Lists within Lists, each of which is read once more.
const maxListDepth = 10

// File is one of manifests.
type File struct {
	Name string
	Data []byte
}

// FromFiles returns the objects that are or make pods, in the order of the input. It reads everything or fails.
func FromFiles(files []File) ([]*Object, error) {
	found, err := parallel.Map(files, func(file File) (contents, error) {
		c, err := readFile(file)
		if err != nil {
			return c, fmt.Errorf("%s: %w", file.Name, err)
		}
		return c, nil
	})
	if err != nil {
		return nil, err
	}
	// A pipe from a command that failed must not pass for a chart with nothing to object to.
	if !slices.ContainsFunc(found, func(c contents) bool { return c.anyObject }) {
		return nil, errors.New("the input holds no Kubernetes object")
	}
	var objects []*Object
	known := index{}
	for _, c := range found {
		for _, o := range c.objects {
			objects, known[o.ID] = append(objects, o), o
		}
	}
	for _, o := range objects {
		if target, found := known.resolve(o); !found {
			return nil, fmt.Errorf("%s takes its pods from %s, which is not in the input", o.ID, target)
		}
		o.Root = known.rootOf(o)
	}
	return objects, nil
}

type contents struct {
	objects   []*Object
	anyObject bool
}

func readFile(file File) (c contents, err error) {
	documents, err := document.Manifests(file.Data)
	if err != nil {
		return c, err
	}
	c.anyObject = slices.ContainsFunc(documents, func(data []byte) bool { return data != nil })
	if c.objects, err = decodeAll("document", documents, metav1.TypeMeta{}, 0); err != nil {
		return c, err
	}
	for _, o := range c.objects {
		if o.File = file.Name; o.Template != nil && len(o.Template.Spec.Containers) == 0 {
			return c, fmt.Errorf("%s has no containers; check its indentation", o.ID)
		}
	}
	return c, nil
}

// decodeAll names the first part that fails by its number.
func decodeAll[Bytes ~[]byte](part string, parts []Bytes, implied metav1.TypeMeta, depth int) ([]*Object, error) {
	found := make([][]*Object, len(parts))
	err := parallel.Each(len(parts), func(i int) (err error) {
		if parts[i] == nil {
			return nil
		}
		if found[i], err = decode(parts[i], implied, depth); err != nil {
			return fmt.Errorf("%s %d: %w", part, i+1, err)
		}
		return nil
	})
	return slices.Concat(found...), err
}

// decode takes implied for the kind of an object that has none, as the items of the API server's own lists do not.
func decode(data []byte, implied metav1.TypeMeta, depth int) ([]*Object, error) {
	var h struct {
		header
		Items jsontext.Value `json:"items"`
	}
	h.TypeMeta = implied
	// Skipping what cannot be identified could skip a workload.
	if err := kubejson.Unmarshal(data, &h); err != nil {
		if kubejson.Skim(data, &h) == nil && h.Metadata.Name != "" {
			return nil, fmt.Errorf("%s: %w", ID{h.Kind, h.Metadata.Namespace, h.Metadata.Name}, err)
		}
		return nil, fmt.Errorf("not a Kubernetes object: %w", err)
	}
	switch items := h.Items.Kind(); {
	case h.Kind == "" || h.APIVersion == "":
		return nil, errors.New("not a Kubernetes object: it needs apiVersion and kind")
	case h.Kind == "Status" && h.APIVersion == "v1":
		return nil, errors.New("this is an error from the API server, not what was asked for")
	case h.Metadata.Continue != "":
		return nil, errors.New("this is only one page of a list")
	case h.isBuiltInList() && items != '[' && items != 'n':
		return nil, fmt.Errorf("a %s needs a list of items", h.Kind)
	}
	o, err := newObject(&h.header, data)
	if err != nil {
		return nil, err
	}
	var objects []*Object
	if o != nil {
		objects = append(objects, o)
	}
	if h.Items.Kind() != '[' {
		return objects, nil
	}
	listed, err := decodeItems(&h.header, h.Items, depth)
	return append(objects, listed...), err
}

func (h *header) isBuiltInList() bool {
	return strings.HasSuffix(h.Kind, "List") && !strings.Contains(h.GroupVersionKind().Group, ".")
}

// decodeItems follows kubectl, which takes anything with a list of items for a List.
func decodeItems(h *header, data []byte, depth int) ([]*Object, error) {
	if depth == maxListDepth {
		return nil, fmt.Errorf("lists nest deeper than the limit of %d", maxListDepth)
	}
	var items []jsontext.Value
	if err := kubejson.Unmarshal(data, &items); err != nil {
		return nil, err
	}
	if !h.isBuiltInList() {
		// A custom resource may have items that are no objects.
		items = slices.DeleteFunc(items, func(item jsontext.Value) bool { return item.Kind() != '{' })
	}
	return decodeAll("item", items, metav1.TypeMeta{APIVersion: h.APIVersion, Kind: strings.TrimSuffix(h.Kind, "List")}, depth+1)
}
