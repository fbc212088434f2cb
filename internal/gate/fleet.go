package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
)

// Fleet says which cluster each of Argo CD's destinations is.
type Fleet struct {
	// Names is the other names and URLs that the cluster at hand has in Argo CD.
	Names []string
	// kubeconfig has the other clusters. It is nil if none can be seen.
	kubeconfig clientcmd.ClientConfig
	// contexts has the context for each name and URL in it.
	contexts map[string]string
}

// Load adds the clusters of a kubeconfig file. It connects to none of them.
func (f *Fleet) Load(path string) error {
	f.kubeconfig = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, nil)
	config, err := f.kubeconfig.RawConfig()
	if err != nil {
		return err
	}
	if len(config.Contexts) == 0 {
		return fmt.Errorf("%s has no context", path)
	}
	f.contexts = map[string]string{}
	// Of several contexts for one server, the first by name is taken.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(config.Contexts))) {
		if cluster := config.Clusters[config.Contexts[name].Cluster]; cluster != nil {
			f.contexts[canonical(cluster.Server)] = name
		}
	}
	for name := range config.Contexts {
		f.contexts[canonical(name)] = name
	}
	return nil
}

// canonical is the same for the ways in which one URL is written.
func canonical(destination string) string {
	if !strings.HasPrefix(destination, "https://") {
		return destination
	}
	return strings.TrimSuffix(strings.TrimSuffix(destination, "/"), ":443")
}

// clusterOf returns the context for a destination, or nothing for the cluster at hand.
func (f *Fleet) clusterOf(destination string) (cluster string, visible bool) {
	destination = canonical(destination)
	if destination == "" || slices.ContainsFunc(f.Names, func(name string) bool { return canonical(name) == destination }) {
		return "", true
	}
	cluster, visible = f.contexts[destination]
	return cluster, visible
}

func (f *Fleet) client(cluster string) (*Client, error) {
	raw, err := f.kubeconfig.RawConfig()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(raw, cluster, &clientcmd.ConfigOverrides{}, f.kubeconfig.ConfigAccess()).ClientConfig()
	if err != nil {
		return nil, err
	}
	return NewClient(config)
}
