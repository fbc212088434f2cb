package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// Each of these is a namespace with a webhook of its own, or none. So requests to them can be interleaved.
const (
	noWebhook   = "bare"
	idleWebhook = "idle"
	idleFilter  = "filtered"
	ourWebhook  = "probe"
	kyverno     = "kyverno-guarded"
	gatekeeper  = "gatekeeper-guarded"
)

// podKind makes a pod, given the image of some allowlist.
type podKind struct {
	name    string
	make    func(image string) *corev1.Pod
	refused bool
}

var podKinds = []podKind{
	{"An ordinary pod", ordinaryPod, false},
	{"An allowlisted pod", func(image string) *corev1.Pod { return agentPod(image) }, false},
	// The peers go by the image alone, so it is the image that differs.
	{"A refused pod", func(string) *corev1.Pod { return agentPod("unknown") }, true},
}

func ordinaryPod(string) *corev1.Pod {
	pod := agentPod("app")
	c := &pod.Spec.Containers[0]
	c.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
	c.Ports = []corev1.ContainerPort{{ContainerPort: 8080}}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}}
	c.VolumeMounts = c.VolumeMounts[:1]
	pod.Spec.Volumes = []corev1.Volume{{Name: c.VolumeMounts[0].Name}}
	return pod
}

func (b *bench) webhook() {
	for _, n := range []int{100, 1000} {
		b.webhookWith(n)
	}
}

func (b *bench) webhookWith(n int) {
	o := b.startOperator(nil)
	defer o.stop()
	sources := b.upload(load{sources: 1, files: n, size: typical})
	o.install(sources)
	images := make([]string, n)
	for i := range images {
		images[i] = sources[0].allowlist(i)
	}
	defer func() {
		check(b.Client.DeleteAllOf(context.Background(), &registrationv1.ValidatingWebhookConfiguration{}))
		check(b.Client.DeleteAllOf(context.Background(), &registrationv1.MutatingWebhookConfiguration{}))
	}()
	for _, namespace := range []string{noWebhook, idleFilter, idleWebhook, kyverno, gatekeeper} {
		check(b.CreateNamespace(b.ctx, namespace, "", ""))
	}
	defer b.startIdleWebhook().Close()
	check(b.Enforce(b.ctx, o.manager.Webhook))
	namespaces := []string{noWebhook, idleFilter, idleWebhook, ourWebhook}
	if dir := os.Getenv("KYVERNO_DIR"); dir != "" {
		defer b.startKyverno(dir, images).Kill()
		namespaces = append(namespaces, kyverno)
	}
	if dir := os.Getenv("GATEKEEPER_DIR"); dir != "" {
		defer b.startGatekeeper(dir, images).Kill()
		namespaces = append(namespaces, gatekeeper)
	}
	for _, namespace := range namespaces {
		b.awaitVerdicts(namespace, images[n-1])
	}
	for _, kind := range podKinds {
		podRows(fmt.Sprintf("%s, %d allowlists", kind.name, n), b.interleave(namespaces, kind, images))
	}
}

// tryPod times a dry run, and fails unless it gets the verdict that it should.
func (b *bench) tryPod(namespace string, kind podKind, image string) (took time.Duration, err error) {
	pod := kind.make(image)
	pod.Namespace = namespace
	took = timed(func() { err = b.Client.Create(b.ctx, pod, client.DryRunAll) })
	switch judges := !slices.Contains([]string{noWebhook, idleFilter, idleWebhook}, namespace); {
	case !kind.refused || !judges:
	case err == nil:
		err = errors.New("it was admitted")
	case strings.Contains(err.Error(), "denied the request"):
		err = nil
	}
	if err != nil {
		err = fmt.Errorf("%s in %s: %w", kind.name, namespace, err)
	}
	return took, err
}

func (b *bench) awaitVerdicts(namespace, image string) {
	check(harness.Poll(b.ctx, 2*time.Minute, func() (err error) {
		for _, kind := range podKinds {
			_, wrong := b.tryPod(namespace, kind, image)
			err = errors.Join(err, wrong)
		}
		return err
	}))
}

// interleave returns the times for each namespace. The order changes in each round, since a request pays for the garbage of the last.
func (b *bench) interleave(namespaces []string, kind podKind, images []string) map[string][]time.Duration {
	samples := map[string][]time.Duration{}
	for range 200 * b.runs {
		image := images[rand.IntN(len(images))]
		for _, i := range rand.Perm(len(namespaces)) {
			samples[namespaces[i]] = append(samples[namespaces[i]], must(b.tryPod(namespaces[i], kind, image)))
		}
	}
	return samples
}

func podRows(name string, samples map[string][]time.Duration) {
	times, slow := map[string]time.Duration{}, map[string]time.Duration{}
	for namespace, taken := range samples {
		times[namespace], slow[namespace] = median(taken), percentile(taken, 0.99)
	}
	row(name, times[ourWebhook], "", duration{"no webhook", times[noWebhook]}, duration{"a filter that reads nothing", times[idleFilter]},
		duration{"a webhook that does nothing", times[idleWebhook]}, duration{"Kyverno", times[kyverno]}, duration{"Gatekeeper", times[gatekeeper]})
	added := func(namespace string) time.Duration { return max(0, times[namespace]-times[noWebhook]) }
	row("The time that it adds", added(ourWebhook), "", duration{"Kyverno", added(kyverno)}, duration{"Gatekeeper", added(gatekeeper)})
	row("Its p99", slow[ourWebhook], "", duration{"no webhook", slow[noWebhook]}, duration{"Kyverno", slow[kyverno]}, duration{"Gatekeeper", slow[gatekeeper]})
}

// guard has the API server send the pods of a namespace to a server on loopback.
func (b *bench) guard(namespace, address, path string, filter ...registrationv1.MatchCondition) {
	check(b.Register(b.ctx, namespace, address, []registrationv1.ValidatingWebhook{{
		Name: namespace + ".example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
		ClientConfig:      registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Path: &path}},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		MatchConditions:   filter,
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}))
}

// startIdleWebhook reads no more of a request than its UID, and admits it.
func (b *bench) startIdleWebhook() *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			metav1.TypeMeta `json:",inline"`
			Request         *admissionv1.AdmissionResponse `json:"request,omitempty"`
			Response        *admissionv1.AdmissionResponse `json:"response"`
		}
		if json.NewDecoder(r.Body).Decode(&review) == nil && review.Request != nil {
			review.Response, review.Request = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}, nil
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	dir := must(b.CertDir())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")))}}
	server.StartTLS()
	b.guard(idleWebhook, server.Listener.Addr().String(), "/")
	b.guard(idleFilter, server.Listener.Addr().String(), "/", registrationv1.MatchCondition{Name: "never", Expression: "false"})
	return server
}
