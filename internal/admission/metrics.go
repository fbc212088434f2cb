package admission

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	decisions  = newCounter("allowlistsync_admission_decisions_total", "Decisions of the admission webhook.", "request", "decision")
	objections = newCounter("allowlistsync_pod_objections_total", "Pods that were refused or warned of.", "namespace", "decision")
	admissions = newCounter("allowlistsync_pod_admissions_total", "Pods that an allowlist had a part in admitting.", "namespace", "allowlist")
)

func countDecision(namespace string, kind requestKind, decided decision, found finding) {
	decisions.add(string(kind), string(decided))
	if kind != podRequest {
		return
	}
	if decided == refused || decided == warned {
		objections.add(namespace, string(decided))
	}
	if decided != allowlisted {
		return
	}
	if found.allowlist != "" {
		admissions.add(namespace, found.allowlist)
	}
	for _, name := range found.injected {
		admissions.add(namespace, name)
	}
}

const (
	// maxSeries bounds a counter, since namespaces come and go.
	maxSeries = 2000
	// overflow stands for the namespace once there are that many. None can have this name.
	overflow = "_other"
)

// counter has two labels, of which only the first may take ever new values.
type counter struct {
	vector *prometheus.CounterVec
	mu     sync.Mutex
	series map[[2]string]prometheus.Counter
}

func newCounter(name, help, first, second string) *counter {
	return &counter{
		vector: promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{first, second}),
		series: map[[2]string]prometheus.Counter{},
	}
}

func (c *counter) add(first, second string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	labels := [2]string{first, second}
	if c.series[labels] == nil && len(c.series) >= maxSeries {
		labels[0] = overflow
	}
	if c.series[labels] == nil {
		c.series[labels] = c.vector.WithLabelValues(labels[:]...)
	}
	c.series[labels].Inc()
}
