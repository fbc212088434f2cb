package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/internal/policy"
)

const maxManifestBytes = 64 << 20

// workloadID names a workload in the output.
type workloadID struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	File      string `json:"file"`
}

func (id workloadID) String() string {
	return strings.ReplaceAll(strings.ToLower(id.Kind)+"/"+id.Namespace+"/"+id.Name, "//", "/")
}

type workload struct {
	workloadID
	*policy.Workload
}

type document struct {
	file   string
	number int
	text   []byte
}

// readWorkloads returns the objects that are or make pods, in the order of the input.
func (a *app) readWorkloads(paths []string) ([]workload, error) {
	files, err := expand(paths)
	if err != nil {
		return nil, err
	}
	var documents []document
	for _, file := range files {
		if documents, err = a.appendDocuments(documents, file); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	var anyObject atomic.Bool
	found, err := inParallel(documents, func(d document) ([]workload, error) {
		// JSON is nearly YAML, but for escapes such as \/.
		data, err := d.text, error(nil)
		if !json.Valid(data) {
			data, err = yaml.YAMLToJSON(d.text)
		}
		var workloads []workload
		if err == nil && string(data) != "null" {
			anyObject.Store(true)
			workloads, err = workloadsIn(d.file, data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: document %d: %w", d.file, d.number, err)
		}
		return workloads, nil
	})
	if err != nil {
		return nil, err
	}
	// A pipe from a command that failed must not pass for a chart with nothing to object to.
	if !anyObject.Load() {
		return nil, errors.New("the input holds no Kubernetes object")
	}
	return resolveRefs(slices.Concat(found...))
}

func (a *app) appendDocuments(documents []document, file string) ([]document, error) {
	data, err := a.read(file, maxManifestBytes)
	if err != nil {
		return nil, err
	}
	if len(data) > maxManifestBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxManifestBytes>>20)
	}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))))
	for number := 1; ; number++ {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		for _, text := range splitJSON(text) {
			documents = append(documents, document{file, number, text})
		}
	}
}

// splitJSON takes apart JSON values that follow one another, as jq prints them.
// A YAML parser would read the first and drop the rest.
func splitJSON(text []byte) (values [][]byte) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return [][]byte{text}
		}
		values = append(values, value)
	}
}

func workloadsIn(file string, data []byte) ([]workload, error) {
	var object struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        struct {
			Name         string `json:"name"`
			GenerateName string `json:"generateName"`
			Namespace    string `json:"namespace"`
		} `json:"metadata"`
		Items []json.RawMessage `json:"items"`
	}
	// Skipping what cannot be identified could skip a workload.
	if err := utiljson.Unmarshal(data, &object); err != nil || object.Kind == "" || object.APIVersion == "" {
		return nil, errors.New("not a Kubernetes object: it needs apiVersion, kind and well-formed metadata")
	}
	if strings.HasSuffix(object.Kind, "List") && object.Items != nil {
		var all []workload
		for i, item := range object.Items {
			found, err := workloadsIn(file, item)
			if err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
			all = append(all, found...)
		}
		return all, nil
	}
	id := workloadID{object.Kind, object.Metadata.Namespace, cmp.Or(object.Metadata.Name, strings.TrimSuffix(object.Metadata.GenerateName, "-")), file}
	w, err := policy.ReadWorkload(object.GroupVersionKind().GroupKind(), data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", id, err)
	case w == nil:
		return nil, nil
	case w.Template != nil && len(w.Template.Spec.Containers) == 0:
		return nil, fmt.Errorf("%s has no containers; check its indentation", id)
	}
	return []workload{{id, w}}, nil
}

// resolveRefs gives each Rollout with a workloadRef the template that it names.
func resolveRefs(workloads []workload) ([]workload, error) {
	byName := map[workloadID]*policy.Workload{}
	for _, w := range workloads {
		byName[workloadID{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}] = w.Workload
	}
	for _, w := range workloads {
		if w.Template != nil {
			continue
		}
		target := workloadID{Kind: w.RefKind, Namespace: w.Namespace, Name: w.RefName}
		if byName[target] == nil || byName[target].Template == nil {
			return nil, fmt.Errorf("%s takes its pods from %s, which is not in the input", w.workloadID, target)
		}
		w.Template = byName[target].Template
	}
	return workloads, nil
}
