package harness

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// CertDir returns a directory with a tls.crt and tls.key for 127.0.0.1.
func (c *Cluster) CertDir() (string, error) {
	dir := filepath.Join(c.Dir, "webhook")
	if os.Mkdir(dir, 0o700) != nil {
		return dir, nil //nolint:nilerr // It was made before.
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	return dir, errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
}

// CreateNamespace makes a namespace in which pods can be created, unless it exists. It has a mode and grants unless those are empty.
func (c *Cluster) CreateNamespace(ctx context.Context, name, mode, grants string) error {
	namespace := &corev1.Namespace{Name: name}
	if mode != "" {
		namespace.Labels = map[string]string{v1.ModeLabel: mode}
	}
	if grants != "" {
		namespace.Annotations = map[string]string{v1.GrantsAnnotation: grants}
	}
	return errors.Join(
		client.IgnoreAlreadyExists(c.Client.Create(ctx, namespace)),
		client.IgnoreAlreadyExists(c.Client.Create(ctx, &corev1.ServiceAccount{Namespace: name, Name: "default"})))
}

// Pod returns a privileged pod that the allowlist Allowlist(_, image) admits.
func Pod(namespace, name, image string) *corev1.Pod {
	return &corev1.Pod{
		Namespace: namespace, Name: name,
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: image, SecurityContext: &corev1.SecurityContext{Privileged: new(true)}}}},
	}
}

// ProbeImage is that of the pod with which the harness finds out whether a webhook is in force.
const ProbeImage = "probe.invalid/never-allowed"

// Webhooks returns those of one of the chart's two configurations.
func Webhooks(restricted bool) (webhooks []admissionv1.ValidatingWebhook, err error) {
	file, err := template.ParseFiles(Path("charts", "allowlistsync", "files", "webhooks.yaml"))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := file.Execute(&text, map[string]any{"namespace": Namespace, "timeoutSeconds": 10, "restricted": restricted}); err != nil {
		return nil, err
	}
	return webhooks, yaml.UnmarshalStrict(text.Bytes(), &webhooks)
}

// The configuration in which the probe's namespace lies comes last, so that the other is in force when it is.
var configurations = []string{"harness-restricted", "harness"}

// Enforce registers the chart's webhooks, pointed at a server on loopback that
// uses CertDir, and waits until they are in force.
func (c *Cluster) Enforce(ctx context.Context, address string) error {
	for _, name := range configurations {
		webhooks, err := Webhooks(strings.HasSuffix(name, "restricted"))
		if err != nil {
			return err
		}
		if err := c.Register(ctx, name, address, webhooks); err != nil {
			return err
		}
	}
	return c.WaitForEnforcement(ctx, true)
}

// Register creates a configuration whose webhooks go to a server on loopback that uses CertDir.
func (c *Cluster) Register(ctx context.Context, name, address string, webhooks []admissionv1.ValidatingWebhook) error {
	authority, err := os.ReadFile(filepath.Join(c.Dir, "webhook", "tls.crt"))
	if err != nil {
		return err
	}
	for i := range webhooks {
		target := &webhooks[i].ClientConfig
		*target = admissionv1.WebhookClientConfig{URL: new("https://" + address + *target.Service.Path), CABundle: authority}
	}
	return c.Client.Create(ctx, &admissionv1.ValidatingWebhookConfiguration{Name: name, Webhooks: webhooks})
}

// Unenforce undoes Enforce.
func (c *Cluster) Unenforce(ctx context.Context) error {
	for _, name := range configurations {
		if err := c.Client.Delete(ctx, &admissionv1.ValidatingWebhookConfiguration{Name: name}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return c.WaitForEnforcement(ctx, false)
}

// CheckNamespaceLabels installs the chart's policy on them.
func (c *Cluster) CheckNamespaceLabels(ctx context.Context) error {
	name := metav1.ObjectMeta{Name: "allowlistsync-namespaces"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name}
	text, err := os.ReadFile(Path("charts", "allowlistsync", "files", "namespace-policy.yaml"))
	if err := errors.Join(err, yaml.UnmarshalStrict(text, &policy.Spec)); err != nil {
		return err
	}
	return errors.Join(c.Client.Create(ctx, policy), c.Client.Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: name,
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}))
}

// WaitForEnforcement waits until a webhook refuses a pod with ProbeImage, or until none does.
// It does so in the namespace probe, which is enforced and grants every allowlist.
func (c *Cluster) WaitForEnforcement(ctx context.Context, on bool) error {
	if err := c.CreateNamespace(ctx, "probe", "enforce", "*"); err != nil {
		return err
	}
	return Poll(ctx, time.Minute, func() error {
		err := c.Client.Create(ctx, Pod("probe", "probe", ProbeImage), client.DryRunAll)
		switch {
		case on && err == nil:
			return errors.New("the webhook is not in force")
		case on && strings.Contains(err.Error(), "denied the request"):
			return nil
		}
		return err
	})
}
