package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// Namespace is the manager's own namespace.
const Namespace = "allowlistsync-system"

// Cluster is a kube-apiserver with its etcd.
type Cluster struct {
	// Config, Client and Kubeconfig are an administrator's.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// ManagerConfig has only the generated RBAC role. Install sets it.
	ManagerConfig *rest.Config
	// Dir is scratch space that Stop removes.
	Dir string
	// Assets holds the control plane's binaries.
	Assets string

	env *envtest.Environment
}

// StartCluster starts an empty cluster.
func StartCluster() (_ *Cluster, err error) {
	log.SetLogger(logr.Discard())
	c := &Cluster{}
	if c.Assets, err = Tool("control-plane"); err != nil {
		return nil, err
	}
	if c.Dir, err = os.MkdirTemp("", "allowlistsync-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	c.env = &envtest.Environment{BinaryAssetsDirectory: c.Assets, UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute}
	// As with kubeadm, etcd tells the API server's watches of its progress.
	c.env.ControlPlane.Etcd = &envtest.Etcd{}
	c.env.ControlPlane.Etcd.Configure().Set("experimental-watch-progress-notify-interval", "5s")
	// As in a real cluster, pods get a service account token.
	flags := c.env.ControlPlane.GetAPIServer().Configure().Disable("disable-admission-plugins")
	flags.Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").Set("delete-collection-workers", "16")
	if c.Config, err = c.env.Start(); err != nil {
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	c.Config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme}); err != nil {
		return nil, err
	}
	c.Kubeconfig, err = c.WriteKubeconfig(c.Config)
	return c, err
}

// Install applies config/crd and config/rbac, and makes a user with that role for the manager.
func (c *Cluster) Install() error {
	if err := c.InstallCRDs(Path("config", "crd")); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"create", "namespace", Namespace},
		{"apply", "-f", Path("config", "rbac")},
		{"create", "clusterrolebinding", "manager", "--clusterrole=allowlistsync", "--user=manager"},
		{"create", "rolebinding", "manager", "--role=allowlistsync", "--user=manager", "-n", Namespace},
	} {
		if _, err := c.Kubectl("", args...); err != nil {
			return err
		}
	}
	var err error
	c.ManagerConfig, err = c.AddUser("manager")
	return err
}

// AddUser returns the configuration of a new user with no rights.
func (c *Cluster) AddUser(name string) (*rest.Config, error) {
	user, err := c.env.AddUser(envtest.User{Name: name}, &rest.Config{QPS: -1})
	if err != nil {
		return nil, err
	}
	return user.Config(), nil
}

// InstallCRDs installs the CRDs in files or directories, and waits until they are served.
func (c *Cluster) InstallCRDs(paths ...string) error {
	_, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{Paths: paths, ErrorIfPathMissing: true, MaxTime: time.Minute})
	return err
}

// WriteKubeconfig saves a configuration in Dir.
func (c *Cluster) WriteKubeconfig(config *rest.Config) (string, error) {
	file, err := os.CreateTemp(c.Dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(file.Close(), clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"local": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local"}},
		CurrentContext: "local",
	}, file.Name()))
}

// Command returns a command that uses the cluster as its administrator.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = Path()
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"), "GORACE=atexit_sleep_ms=0",
		"PATH="+c.Dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	return cmd
}

// Kubectl runs the real kubectl from the top of the repository.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	cmd := c.Command(filepath.Join(c.Assets, "kubectl"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Run(cmd)
}

// Watch follows a kind from now on. It resumes when the API server drops it, as a busy one does.
func (c *Cluster) Watch(ctx context.Context, list client.ObjectList) (watch.Interface, error) {
	if err := c.Client.List(ctx, list, client.Limit(1)); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Client.Watch(ctx, list, &client.ListOptions{Raw: &options})
		},
	})
}

// Clear deletes every synchronizer and allowlist.
func (c *Cluster) Clear(ctx context.Context) error {
	return errors.Join(c.Client.DeleteAllOf(ctx, &v1.AllowlistSynchronizer{}), c.Client.DeleteAllOf(ctx, &v1.WorkloadAllowlist{}))
}

// Stop ends both servers and removes Dir.
func (c *Cluster) Stop() {
	if err := errors.Join(c.env.Stop(), os.RemoveAll(c.Dir)); err != nil {
		fmt.Fprintln(os.Stderr, "stopping the control plane:", err)
	}
}
