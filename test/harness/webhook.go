package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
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

// CreateNamespace makes a namespace in which pods can be created, with a mode unless that is empty.
func (c *Cluster) CreateNamespace(ctx context.Context, name, mode string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if mode != "" {
		namespace.Labels = map[string]string{"allowlistsync.io/mode": mode}
	}
	return errors.Join(
		client.IgnoreAlreadyExists(c.Client.Create(ctx, namespace)),
		client.IgnoreAlreadyExists(c.Client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}})))
}

// Pod returns a privileged pod that the allowlist Allowlist(_, image) admits.
func Pod(namespace, name, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: image, SecurityContext: &corev1.SecurityContext{Privileged: new(true)}}}},
	}
}

// ProbeImage is that of the pod with which the harness finds out whether a webhook is in force.
const ProbeImage = "probe.invalid/never-allowed"

// Enforce registers the chart's webhooks, pointed at a server on loopback that
// uses CertDir, and waits until they are in force.
func (c *Cluster) Enforce(ctx context.Context, address string) error {
	text, textErr := os.ReadFile(Path("charts", "allowlistsync", "files", "webhooks.yaml"))
	authority, authorityErr := os.ReadFile(filepath.Join(c.Dir, "webhook", "tls.crt"))
	config := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "harness"}}
	if err := errors.Join(textErr, authorityErr, yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "OWN_NAMESPACE", Namespace)), &config.Webhooks)); err != nil {
		return err
	}
	for i := range config.Webhooks {
		target := &config.Webhooks[i].ClientConfig
		*target = admissionv1.WebhookClientConfig{URL: new("https://" + address + *target.Service.Path), CABundle: authority}
	}
	if err := c.Client.Create(ctx, config); err != nil {
		return err
	}
	return c.WaitForEnforcement(ctx, true)
}

// Unenforce undoes Enforce.
func (c *Cluster) Unenforce(ctx context.Context) error {
	err := c.Client.Delete(ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "harness"}})
	return errors.Join(client.IgnoreNotFound(err), c.WaitForEnforcement(ctx, false))
}

// WaitForEnforcement waits until a webhook refuses a pod with ProbeImage, or until none does.
func (c *Cluster) WaitForEnforcement(ctx context.Context, on bool) error {
	if err := c.CreateNamespace(ctx, "probe", "enforce"); err != nil {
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
