package harness

import (
	"context"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

// StartControllers runs the real controllers of workloads, with one node. Only conda-forge's control plane has their binary.
func (c *Cluster) StartControllers(ctx context.Context) (stop func(), err error) {
	controllers, err := Start(c.Dir, c.Command(filepath.Join(c.Assets, "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--bind-address=127.0.0.1", "--leader-elect=false", "--controllers=deployment,replicaset,daemonset"))
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{Name: "node"}
	if err := c.Client.Create(ctx, node); err != nil {
		controllers.Kill()
		return nil, err
	}
	return func() {
		controllers.Kill()
		// If it stays, the next start says so.
		_ = c.Client.Delete(context.WithoutCancel(ctx), node)
	}, nil
}
