package admission

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/test/harness"
	"github.com/allowlistsync/allowlistsync/test/pods"
)

// filter is the chart's match conditions for one webhook, run by the API server's own code.
type filter struct {
	matchconditions.Matcher
	groups []string
}

func newFilter(t *testing.T, level policy.Level, name string) filter {
	webhooks, err := harness.Webhooks(level == policy.Restricted)
	require.NoError(t, err)
	compiler := cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	for _, hook := range webhooks {
		if hook.Name == name+".allowlistsync.io" {
			// An error must show, also where the API server would ignore it.
			hook.FailurePolicy = new(registrationv1.Fail)
			return filter{Matcher: webhook.NewValidatingWebhookAccessor("", "", &hook).GetCompiledMatcher(compiler)}
		}
	}
	require.FailNow(t, "there is no webhook "+name)
	return filter{}
}

// sends reports whether a create, or with old an update, goes to the webhook.
func (f filter) sends(t *testing.T, object, old runtime.Object) bool {
	operation := apiadmission.Create
	if old != nil {
		operation = apiadmission.Update
	}
	result := f.Match(t.Context(), &apiadmission.VersionedAttributes{
		Attributes: apiadmission.NewAttributesRecord(object, old, schema.GroupVersionKind{}, "n", "p", schema.GroupVersionResource{}, "",
			operation, nil, false, &user.DefaultInfo{Name: "somebody", Groups: f.groups}),
		VersionedObject: apiadmission.NewLazyObject(object), VersionedOldObject: apiadmission.NewLazyObject(old),
	}, nil, nil)
	require.NoError(t, result.Error)
	return result.Matches
}

func TestTheFilterSendsOnEveryPodThatPolicyObjectsTo(t *testing.T) {
	samples, err := pods.Samples(2000)
	require.NoError(t, err)
	for _, level := range policy.Levels {
		t.Run(string(level), func(t *testing.T) {
			forPods, forWorkloads := newFilter(t, level, "enforce"), newFilter(t, level, "workloads")
			var objectedTo, kept int
			for name, pod := range samples {
				sent := forPods.sends(t, pod, nil)
				if violations := policy.NewDefaultedPod(pod).Violations(level); len(violations) > 0 {
					objectedTo++
					require.True(t, sent, "%s: %v", name, violations)
					template := corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
					require.True(t, forWorkloads.sends(t, &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: template}}, nil), name)
				} else if !sent {
					kept++
				}
			}
			assert.Greater(t, objectedTo, len(samples)/10)
			assert.Greater(t, kept, (len(samples)-objectedTo)/2, "most harmless pods do not depend on the webhook")
		})
	}
}

func TestTheFilterSendsOnWhatItDoesNotKnow(t *testing.T) {
	f := newFilter(t, policy.Baseline, "enforce")
	for name, c := range map[string]struct {
		spec string
		sent bool
	}{
		"nothing new":       {`{"containers": [{}], "volumes": [{"name": "v", "emptyDir": {}}]}`, false},
		"a volume type":     {`{"containers": [{}], "volumes": [{"name": "v", "future": {}}]}`, true},
		"a pod's setting":   {`{"containers": [{}], "securityContext": {"future": true}}`, true},
		"a container's one": {`{"containers": [{"securityContext": {"future": true}}]}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &unstructured.Unstructured{}
			require.NoError(t, pod.UnmarshalJSON([]byte(`{"kind": "Pod", "spec": `+c.spec+`}`)))
			assert.Equal(t, c.sent, f.sends(t, pod, nil))
		})
	}
}

func TestTheFilterDoesNotGiveUpOnALargePod(t *testing.T) {
	for containers, sent := range map[int]bool{200: false, 5000: true} {
		pod := &corev1.Pod{}
		for i := range containers {
			pod.Spec.Containers = append(pod.Spec.Containers, pods.Confined(fmt.Sprint("c", i)))
		}
		assert.Equal(t, sent, newFilter(t, policy.Restricted, "enforce").sends(t, pod, nil), containers)
	}
}

func TestTheFilterLetsOnlyUnmatchedChangesThrough(t *testing.T) {
	f, old := newFilter(t, policy.Baseline, "enforce"), harness.Pod("n", "p", "one")
	old.Finalizers, old.Spec.SchedulingGates = []string{"example.com/a"}, []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		sent   bool
	}{
		"a finalizer goes": {func(p *corev1.Pod) { p.Finalizers = nil }, false},
		"it is released to a node": {func(p *corev1.Pod) {
			p.Spec.SchedulingGates, p.Spec.NodeSelector, p.Spec.Tolerations = nil, map[string]string{"a": "b"}, []corev1.Toleration{{Key: "a"}}
		}, false},
		"another label": {func(p *corev1.Pod) { p.Labels = map[string]string{"a": "b"} }, false},
		"its allowlist": {func(p *corev1.Pod) { p.Labels = map[string]string{v1.MatchingAllowlistLabel: "b"} }, true},
		"an image":      {func(p *corev1.Pod) { p.Spec.Containers[0].Image = "two" }, true},
		"a debugger":    {func(p *corev1.Pod) { p.Spec.EphemeralContainers = []corev1.EphemeralContainer{{}} }, true},
	} {
		t.Run(name, func(t *testing.T) {
			pod := old.DeepCopy()
			c.change(pod)
			assert.Equal(t, c.sent, f.sends(t, pod, old))
			assert.Equal(t, c.sent, !policy.NewDefaultedPod(pod).Equal(policy.NewDefaultedPod(old)))
		})
	}
}

func TestTheFilterFindsTheTemplateOfEachKind(t *testing.T) {
	f := newFilter(t, policy.Baseline, "workloads")
	for name, wrap := range map[string]func(corev1.PodTemplateSpec) runtime.Object{
		"PodTemplate": func(t corev1.PodTemplateSpec) runtime.Object { return &corev1.PodTemplate{Template: t} },
		"Deployment": func(t corev1.PodTemplateSpec) runtime.Object {
			return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: t}}
		},
		"CronJob": func(t corev1.PodTemplateSpec) runtime.Object {
			return &batchv1.CronJob{Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: t}}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			privileged := wrap(corev1.PodTemplateSpec{Spec: harness.Pod("", "", "one").Spec})
			ordinary := wrap(corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}})
			assert.False(t, f.sends(t, ordinary, nil))
			assert.True(t, f.sends(t, privileged, nil))
			assert.True(t, f.sends(t, privileged, ordinary))
			assert.False(t, f.sends(t, privileged, privileged))
		})
	}
}

func TestTheFilterKeepsBreakGlassFromTheWebhook(t *testing.T) {
	for _, level := range policy.Levels {
		f := newFilter(t, level, "enforce")
		f.groups = []string{"system:authenticated", BreakGlassGroup}
		assert.False(t, f.sends(t, harness.Pod("n", "p", "one"), nil), level)
	}
}
