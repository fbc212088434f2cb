package scenarios

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func toLua(l *lua.LState, value any) lua.LValue {
	table := l.NewTable()
	switch v := value.(type) {
	case string:
		return lua.LString(v)
	case int64:
		return lua.LNumber(v)
	case []any:
		for _, item := range v {
			table.Append(toLua(l, item))
		}
	case map[string]any:
		for key, item := range v {
			table.RawSetString(key, toLua(l, item))
		}
	}
	return table
}

// health runs the check as Argo CD does, with only the libraries that it opens.
func (s *scenario) health(name string) (status, message string) {
	var patch corev1.ConfigMap
	require.NoError(s, yaml.UnmarshalStrict([]byte(harness.ReadFile(s, harness.Path("config", "argo", "argocd-cm.yaml"))), &patch))
	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	lua.OpenPackage(l)
	lua.OpenBase(l)
	lua.OpenTable(l)
	l.SetGlobal("obj", toLua(l, s.raw(name).Object))
	require.NoError(s, l.DoString(patch.Data["resource.customizations.health.auto.gke.io_AllowlistSynchronizer"]))
	return l.GetField(l.Get(-1), "status").String(), l.GetField(l.Get(-1), "message").String()
}

func TestArgoCDHealthCheck(t *testing.T) {
	s := prepare(t)
	is := func(wantStatus, wantMessage string) {
		t.Helper()
		status, message := s.health("s")
		assert.Equal(t, wantStatus, status)
		assert.Contains(t, message, wantMessage)
	}
	s.create(harness.Synchronizer("s", "a.yaml"))
	is("Progressing", "Waiting")

	s.startManager()
	s.reports("s", phases{"a.yaml": failed})
	is("Progressing", "a.yaml: file not found")
	s.put("a.yaml", "a", "one")
	s.syncNow("s")
	is("Healthy", "1 file installed")

	s.stopManager()
	edit(s, s.synchronizer("s"), func(o *v1.AllowlistSynchronizer) { o.Spec.BucketName = "elsewhere" })
	is("Progressing", "Waiting")
	s.startManager()
	s.reports("s", phases{"a.yaml": failed})
	is("Degraded", "--allowed-sources")
}

func TestTwoChartsWithTheWaitHookKeepTheirOwnRights(t *testing.T) {
	s := start(t)
	s.provide("example")
	helm, err := harness.Tool("helm")
	require.NoError(t, err)
	chart := t.TempDir()
	require.NoError(t, os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":          {Data: []byte("{apiVersion: v2, name: agent, version: 1.0.0}")},
		"templates/wait.yaml": {Data: []byte(harness.ReadFile(t, harness.Path("config", "argo", "wait-hook.yaml")))},
	}))
	for _, namespace := range []string{"default", harness.Namespace} {
		manifests, err := harness.Run(exec.Command(filepath.Join(helm, "helm"), "template", "agent", chart, "--namespace", namespace))
		require.NoError(t, err)
		s.kubectl(manifests, "create", "-f", "-")
		defer s.kubectl(manifests, "delete", "-f", "-", "--cascade=background")
	}

	var jobs batchv1.JobList
	require.NoError(t, s.stack.Client.List(s.ctx, &jobs))
	require.Len(t, jobs.Items, 2)
	for _, job := range jobs.Items {
		pod := job.Spec.Template.Spec
		s.plugin(0, append(pod.Containers[0].Args, "--as=system:serviceaccount:"+job.Namespace+":"+pod.ServiceAccountName)...)
	}
}

// essence drops what means nothing: empty strings and objects, nulls, and the spelling of a quantity.
func essence(value any, path string) any {
	switch v := value.(type) {
	case map[string]any:
		out := map[string]any{}
		for key, item := range v {
			item = essence(item, path+"."+key)
			inPod := strings.HasPrefix(path+"."+key, ".template")
			if object, isObject := item.(map[string]any); item != nil && item != "" && (!inPod || !isObject || len(object) > 0) {
				out[key] = item
			}
		}
		return out
	case []any:
		out := []any{}
		for _, item := range v {
			out = append(out, essence(item, path))
		}
		return out
	}
	if strings.Contains(path, ".resources.limits.") || strings.Contains(path, ".resources.requests.") {
		quantity := resource.MustParse(fmt.Sprint(value))
		return quantity.String()
	}
	return value
}

func TestConformanceOfArgoExamples(t *testing.T) {
	examples, patches := harness.Conformance(t, "argo/examples/*"), harness.Conformance(t, "argo/operation-patches/*")
	crds := harness.Conformance(t, "argo/crds")
	s := prepareEmpty(t)
	require.NoError(t, s.stack.InstallCRDs(append(crds, harness.Path("config", "crd"))...))
	s.startManager()
	s.kubectl("", "apply", "-f", "config/argo/analysis-template.yaml")
	scheme := runtime.NewScheme()
	require.NoError(t, argo.AddToScheme(scheme))
	typed, err := client.New(s.stack.Config, client.Options{Scheme: scheme})
	require.NoError(t, err)

	survives := func(stored *unstructured.Unstructured, file string) {
		model, err := scheme.New(stored.GroupVersionKind())
		require.NoError(t, err)
		require.NoError(t, typed.Get(s.ctx, client.ObjectKeyFromObject(stored), model.(client.Object)), file)
		data, err := json.Marshal(model.DeepCopyObject())
		require.NoError(t, err)
		var again map[string]any
		require.NoError(t, utiljson.Unmarshal(data, &again))
		for _, part := range []string{"spec", "operation"} {
			assert.Equal(t, essence(stored.Object[part], ""), essence(again[part], ""), "%s of %s", part, file)
		}
		s.eventually(func(t *assert.CollectT) {
			_, answer, _ := s.ask("GET", "/v1/gates/"+strings.ToLower(stored.GetKind())+"s/default/"+stored.GetName())
			for _, r := range answer.Requirements {
				assert.True(t, r.Name != stored.GetName() || r.Reason == gate.NoAnswer, "the gate can read it: %s", answer.Message)
			}
		})
	}
	var application *unstructured.Unstructured
	for _, file := range examples {
		object := s.parse(harness.ReadFile(t, file))
		object.Object["metadata"] = map[string]any{"name": strings.TrimSuffix(filepath.Base(file), ".yaml"), "namespace": "default"}
		s.create(object)
		survives(object, file)
		if object.GetKind() == "Application" {
			application = object
		}
	}
	for _, file := range patches {
		s.patch(application, "operation: null")
		s.patch(application, harness.ReadFile(t, file))
		require.NotEmpty(t, application.Object["operation"])
		survives(application, file)
	}
	t.Logf("%d examples and %d operation patches", len(examples), len(patches))
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else {
			maps.Copy(fields, jsonFields(f.Type))
		}
	}
	return fields
}

// conforms checks that a Go type has exactly a schema's fields, with matching types.
func conforms(t *testing.T, path string, model reflect.Type, schema apiextensionsv1.JSONSchemaProps) {
	if model.Kind() == reflect.Pointer {
		model = model.Elem()
	}
	switch model {
	case reflect.TypeFor[runtime.RawExtension](), reflect.TypeFor[corev1.PodTemplateSpec]():
		assert.Contains(t, []string{"object", ""}, schema.Type, path)
		return
	case reflect.TypeFor[intstr.IntOrString]():
		assert.True(t, schema.XIntOrString, path)
		return
	case reflect.TypeFor[metav1.Time]():
		assert.Equal(t, "date-time", schema.Format, path)
		return
	}
	want := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int32: "integerint32", reflect.Int64: "integerint64",
		reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[model.Kind()]
	require.Equal(t, want, schema.Type+schema.Format, path)
	switch model.Kind() {
	case reflect.Slice:
		conforms(t, path+"[]", model.Elem(), *schema.Items.Schema)
	case reflect.Map:
		conforms(t, path+".*", model.Elem(), *schema.AdditionalProperties.Schema)
	case reflect.Struct:
		fields := jsonFields(model)
		require.ElementsMatch(t, slices.Collect(maps.Keys(schema.Properties)), slices.Collect(maps.Keys(fields)), path)
		for name, field := range fields {
			conforms(t, path+"."+name, field, schema.Properties[name])
		}
	}
}

func TestConformanceOfArgoModels(t *testing.T) {
	// These hold SyncOperation and ApplicationSourceKustomize too.
	for place, model := range map[string]reflect.Type{
		"application operation": reflect.TypeFor[argo.Operation](),
		"application spec":      reflect.TypeFor[argo.ApplicationSpec](),
		"applicationset spec":   reflect.TypeFor[argo.ApplicationSetSpec](),
		"rollout spec":          reflect.TypeFor[argo.RolloutSpec](),
	} {
		kind, part, _ := strings.Cut(place, " ")
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.Unmarshal([]byte(harness.ReadFile(t, harness.Conformance(t, "argo/crds/"+kind+"-crd.yaml")[0])), &crd))
		conforms(t, place, model, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part])
	}
}
