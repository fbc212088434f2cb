package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/allowlistsync/allowlistsync/controllers"
	"github.com/allowlistsync/allowlistsync/internal/admission"
	"github.com/allowlistsync/allowlistsync/internal/gate/server"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// off is the bind address that turns a server off.
const off = "0"

type options struct {
	sync    controllers.Options
	sources sourceFlags

	observeOnly    bool
	gate           server.Options
	metricsAddress string
	metricsSecure  bool
	probeAddress   string

	webhook      admission.Options
	imageMirrors []string
	mirrors      []policy.Mirror

	kubeconfig  string
	namespace   string
	leaderElect bool
	logLevel    slog.Level
	version     bool
}

func (o *options) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("manager", pflag.ContinueOnError)
	f.SortFlags = false
	f.Usage = func() {
		fmt.Printf("Syncs WorkloadAllowlists from Cloud Storage or S3 into a cluster.\n\nUsage: manager [flags]\n\n%s", f.FlagUsages())
	}
	f.StringVar(&o.sources.bucket, "bucket", "", "The bucket for synchronizers that name none: NAME in Cloud Storage, or s3://NAME.")
	f.StringSliceVar(&o.sources.allowed, "allowed-sources", nil, "Where allowlists may come from: gs://bucket/dir/* or gs://bucket/file, or the same with s3://, comma-separated. If unset, all of --bucket.")
	f.BoolVar(&o.sources.anonymous, "anonymous", false, "Read public buckets without credentials.")
	f.StringVar(&o.sources.endpoint, "storage-endpoint", "", "The URL of a server that speaks S3's API, or of a private or regional endpoint.")
	f.StringSliceVar(&o.sources.owners, "expected-bucket-owner", nil, "The AWS account that must own the S3 buckets: ACCOUNT for all, or BUCKET=ACCOUNT, comma-separated.")
	f.StringVar(&o.sources.trustedKeys, "trusted-keys", "", "A `FILE` of PEM public keys. If set, only files that one of them has signed are installed.")
	f.DurationVar(&o.sync.PollInterval, "poll-interval", time.Minute, "The longest time between two checks of the bucket.")
	f.DurationVar(&o.sync.SyncTimeout, "sync-timeout", time.Minute, "The deadline of one attempt against the bucket.")
	f.StringVar(&o.sources.subscription, "subscription", "", "A Pub/Sub subscription, projects/P/subscriptions/S, that carries the bucket's notifications.")
	f.DurationVar(&o.sync.OrphanGrace, "orphan-grace", 30*time.Second, "How long allowlists outlive their deleted synchronizer.")
	f.DurationVar(&o.sync.RemovalDeadline, "removal-deadline", 30*time.Second, "The longest that a withdrawn allowlist waits for a possible successor before it is deleted.")
	f.BoolVar(&o.observeOnly, "observe-only", false, "Serve the gate and sync nothing. For GKE, where Google's controller syncs.")
	f.StringVar(&o.gate.Address, "gate-bind-address", ":8082", "Where to serve the gate; 0 turns it off.")
	f.BoolVar(&o.gate.Details, "gate-details", false, "Let the gate's anonymous callers see names and reasons.")
	f.StringSliceVar(&o.gate.Fleet.Names, "cluster-names", nil, "This cluster's other names and URLs in Argo CD, comma-separated.")
	f.StringVar(&o.metricsAddress, "metrics-bind-address", ":8443", "Where to serve /metrics; 0 turns it off.")
	f.BoolVar(&o.metricsSecure, "metrics-secure", true, "Serve metrics over HTTPS with Kubernetes authentication.")
	f.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "Where to serve /healthz and /readyz; 0 turns it off.")
	f.StringVar(&o.webhook.Address, "webhook-bind-address", off, "Where to serve the admission webhook; 0 turns it off.")
	f.StringVar(&o.webhook.CertDir, "webhook-cert-dir", "", "The directory with the webhook's tls.crt and tls.key.")
	f.BoolVar(&o.webhook.SelfSign, "webhook-self-sign", false, "Make and rotate the webhook's certificate, and write it to --webhook-cert-dir.")
	f.StringArrayVar(&o.imageMirrors, "image-mirror", nil, "Count an image under PREFIX as the same one under UPSTREAM, written `PREFIX=UPSTREAM`; may be repeated.")
	f.BoolVar(&o.leaderElect, "leader-elect", false, "Elect one replica to do the writing.")
	f.StringVar(&o.namespace, "namespace", "", "The manager's own namespace. If unset, POD_NAMESPACE, or else that of the pod or kubeconfig.")
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "The kubeconfig file. If unset, KUBECONFIG, ~/.kube/config or the pod's service account.")
	f.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "The least `level` to log: debug, info or error.")
	f.BoolVar(&o.version, "version", false, "Print the version and exit.")
	return f
}

func isEmpty(value pflag.Value) bool {
	if list, isList := value.(pflag.SliceValue); isList {
		return len(list.GetSlice()) == 0
	}
	return value.String() == ""
}

func parseFlags(args []string) (*options, error) {
	o := &options{}
	f := o.flags()
	if err := f.Parse(args); err != nil {
		return nil, fmt.Errorf("%w (see --help)", err)
	}
	if f.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; write a boolean flag as --flag=false", f.Arg(0))
	}
	if o.version {
		return o, nil
	}
	if o.namespace == "" {
		o.namespace = os.Getenv("POD_NAMESPACE")
	}
	for _, name := range []string{"gate-bind-address", "metrics-bind-address", "health-probe-bind-address", "webhook-bind-address"} {
		if address := f.Lookup(name).Value.String(); address != off {
			if _, _, err := net.SplitHostPort(address); err != nil {
				return nil, fmt.Errorf("--%s: write host:port, :port or 0, not %q", name, address)
			}
		}
	}
	// An unset variable must not turn a guard off.
	for _, name := range []string{"allowed-sources", "trusted-keys", "expected-bucket-owner"} {
		if flag := f.Lookup(name); flag.Changed && isEmpty(flag.Value) {
			return nil, fmt.Errorf("--%s is empty; give it a value, or leave it out to do without the check", name)
		}
	}
	var err error
	if o.mirrors, err = policy.ParseMirrors(o.imageMirrors); err != nil {
		return nil, fmt.Errorf("--image-mirror: %w", err)
	}
	switch {
	case o.webhook.Address != off && o.observeOnly:
		return nil, errors.New("--webhook-bind-address cannot be used with --observe-only: on GKE, Google enforces the allowlists")
	case o.webhook.Address != off && o.webhook.CertDir == "":
		return nil, errors.New("--webhook-bind-address needs --webhook-cert-dir")
	case o.observeOnly:
		return o, nil
	}
	return o, o.completeSync()
}
