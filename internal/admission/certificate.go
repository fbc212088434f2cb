package admission

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=list;watch,namespace=allowlistsync-system
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=allowlistsync-webhook,verbs=get;update,namespace=allowlistsync-system
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=allowlistsync-webhook,verbs=get;update

// Name is that of the webhook's Service, Secret and ValidatingWebhookConfiguration.
const Name = "allowlistsync-webhook"

// ManageCertificate has cert-controller make and rotate the certificate in the
// Secret, and put its CA in the webhook's configuration.
func ManageCertificate(mgr manager.Manager, namespace, dir string) error {
	secret := client.ObjectKey{Namespace: namespace, Name: Name}
	return rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey: secret,
		CertDir:   dir,
		CAName:    "allowlistsync",
		DNSName:   Name + "." + namespace + ".svc",
		Webhooks:  []rotator.WebhookInfo{{Name: Name, Type: rotator.Validating}},
		IsReady:   make(chan struct{}),
	})
}

// CopyCertificate keeps dir equal to the Secret until ctx ends. A mounted Secret
// would do the same, but could take a minute or two to show the first certificate.
func CopyCertificate(ctx context.Context, uncached client.Reader, namespace, dir string, failed func(error)) {
	for {
		// A new CA is trusted at once, and pods are refused until its certificate is served.
		pause := 3 * time.Second
		if err := copyOnce(ctx, uncached, namespace, dir); errors.Is(err, errNoCertificate) {
			pause = 300 * time.Millisecond
		} else if err != nil && ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

var errNoCertificate = errors.New("the Secret has no certificate yet")

func copyOnce(ctx context.Context, uncached client.Reader, namespace, dir string) error {
	var secret corev1.Secret
	if err := uncached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: Name}, &secret); err != nil {
		return err
	}
	for _, name := range []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey} {
		file, data := filepath.Join(dir, name), secret.Data[name]
		if len(data) == 0 {
			return errNoCertificate
		}
		if present, _ := os.ReadFile(file); !bytes.Equal(present, data) { //nolint:gosec // The manager's own directory.
			if err := os.WriteFile(file, data, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}
