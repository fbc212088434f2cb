package admission

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=list;watch;create,namespace=allowlistsync-system
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=allowlistsync-webhook,verbs=get;update,namespace=allowlistsync-system
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=allowlistsync-webhook;allowlistsync-webhook-restricted,verbs=get;update

const (
	// webhookName is that of the webhook's Service, its Secret, and the configuration for all levels but one.
	webhookName = "allowlistsync-webhook"
	// restrictedName is that of the configuration for the level restricted.
	restrictedName = webhookName + "-restricted"
)

// manageCertificate has cert-controller make and rotate the certificate in the
// Secret, and put its CA in the webhook's configurations.
func manageCertificate(ctx context.Context, mgr manager.Manager, namespace, dir string) error {
	keeper := &secretKeeper{
		reader: mgr.GetAPIReader(), writer: mgr.GetClient(), log: mgr.GetLogger().WithName("webhook"), dir: dir,
		meta: metav1.ObjectMeta{Namespace: namespace, Name: webhookName},
	}
	// The rotator stops the manager if the Secret is missing when it starts.
	if err := keeper.copy(ctx); err != nil && !errors.Is(err, errNoCertificate) {
		return fmt.Errorf("the webhook's certificate: %w", err)
	}
	return errors.Join(mgr.Add(keeper), rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey: client.ObjectKey{Namespace: namespace, Name: webhookName},
		CertDir:   dir,
		CAName:    "allowlistsync",
		DNSName:   webhookName + "." + namespace + ".svc",
		Webhooks:  []rotator.WebhookInfo{{Name: webhookName, Type: rotator.Validating}, {Name: restrictedName, Type: rotator.Validating}},
		IsReady:   make(chan struct{}),
	}))
}

// secretKeeper keeps the Secret in being, and dir equal to it. A mounted Secret
// could take a minute or two to show the first certificate.
type secretKeeper struct {
	reader client.Reader
	writer client.Writer
	log    logr.Logger
	dir    string
	// meta has the labels and annotations last seen, by which Helm knows the Secret for its own.
	meta metav1.ObjectMeta
}

var errNoCertificate = errors.New("the Secret has no certificate yet")

func (*secretKeeper) NeedLeaderElection() bool { return false }

func (k *secretKeeper) Start(ctx context.Context) error {
	for {
		// A new CA is trusted at once, and pods are refused until its certificate is served.
		pause := 3 * time.Second
		if err := k.copy(ctx); errors.Is(err, errNoCertificate) {
			pause = 300 * time.Millisecond
		} else if err != nil && ctx.Err() == nil {
			k.log.Error(err, "Cannot read the webhook's certificate")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (k *secretKeeper) copy(ctx context.Context) error {
	var secret corev1.Secret
	err := k.reader.Get(ctx, client.ObjectKey{Namespace: k.meta.Namespace, Name: k.meta.Name}, &secret)
	if apierrors.IsNotFound(err) {
		// It comes back empty, so that deleting it replaces a key that has leaked.
		k.log.Info("Creating the webhook's Secret, which is missing")
		err = client.IgnoreAlreadyExists(k.writer.Create(ctx, &corev1.Secret{ObjectMeta: k.meta}))
		return cmp.Or(err, errNoCertificate)
	}
	if err != nil {
		return err
	}
	k.meta.Labels, k.meta.Annotations = secret.Labels, secret.Annotations
	for _, name := range []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey} {
		file, data := filepath.Join(k.dir, name), secret.Data[name]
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
