package allowlist

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	fieldpath "k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/document"
)

// Place is a field of one of an allowlist's containers.
type Place struct {
	list      string
	container int
	field     string
	index     int
}

// Path leads there from the allowlist.
func (p Place) Path() document.Path {
	path := document.Path{"matchingCriteria", p.list, strconv.Itoa(p.container), p.field}
	switch p.field {
	case "args":
		return append(path, strconv.Itoa(p.index))
	case "env":
		return append(path, strconv.Itoa(p.index), "name")
	}
	return path
}

// Field is image, args or env.
func (p Place) Field() string { return p.field }

func (p Place) String() string { return p.Path().String() }

// PatternFields yields every value that may be a pattern: images, args and env names.
func PatternFields(a *v1.WorkloadAllowlist) iter.Seq2[Place, string] {
	return func(yield func(Place, string) bool) {
		_ = yieldPatternFields("containers", a.MatchingCriteria.Containers, yield) &&
			yieldPatternFields("initContainers", a.MatchingCriteria.InitContainers, yield)
	}
}

func yieldPatternFields(list string, containers []v1.Container, yield func(Place, string) bool) bool {
	for i, c := range containers {
		if !yield(Place{list, i, "image", 0}, c.Image) {
			return false
		}
		for j, arg := range c.Args {
			if !yield(Place{list, i, "args", j}, arg) {
				return false
			}
		}
		for j, env := range c.Env {
			if !yield(Place{list, i, "env", j}, env.Name) {
				return false
			}
		}
	}
	return true
}

func (d *decoder) validate(a *v1.WorkloadAllowlist, node *yaml.Node) error {
	at := func(path document.Path, err error) error { return document.Error{Line: path.Line(node), Err: err} }
	if a.APIVersion != v1.GroupVersion.String() {
		return at(document.Path{"apiVersion"}, fmt.Errorf("apiVersion is %.64q; it must be %s", a.APIVersion, v1.GroupVersion))
	}
	if err := validateMetadata(a); err != nil {
		return at(document.Path{"metadata"}, err)
	}
	for place, value := range PatternFields(a) {
		if !IsPattern(value) {
			continue
		}
		_, size, err := ParsePattern(value, MaxPatternSize-d.patternSize)
		if err != nil {
			return at(place.Path(), fmt.Errorf("%s: %w", place, err))
		}
		d.patternSize += size
	}
	return nil
}

func validateMetadata(a *v1.WorkloadAllowlist) error {
	if a.Name == "" {
		return errors.New("metadata.name: required field is missing or empty")
	}
	if faults := apivalidation.ValidateObjectMeta(&a.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, fieldpath.NewPath("metadata")); len(faults) > 0 {
		// Labels are checked in map order, and the same file must always give the same error.
		return slices.MinFunc(faults, func(a, b *fieldpath.Error) int { return strings.Compare(a.Error(), b.Error()) })
	}
	return validateExtensions(a)
}
