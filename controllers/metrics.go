package controllers

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

var (
	syncDuration = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "allowlistsync_sync_duration_seconds",
		Help:    "Time from the start of an attempt against the bucket until its result is stored.",
		Buckets: prometheus.ExponentialBuckets(0.025, 2, 13),
	})
	driftRepairs = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "allowlistsync_drift_repairs_total",
		Help: "Allowlists restored after somebody changed or deleted them.",
	})
	indexRefused = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "allowlistsync_index_refused",
		Help: "1 if the bucket's signed index is missing or was refused, so that nothing new is installed or revoked by it.",
	}, []string{"bucket"})
	indexIssued = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "allowlistsync_index_issued_timestamp_seconds",
		Help: "The time of issue of the newest signed index accepted for the bucket.",
	}, []string{"bucket"})

	readyDesc = prometheus.NewDesc("allowlistsync_synchronizer_ready",
		"1 if the synchronizer is Ready at its current generation.", []string{"synchronizer"}, nil)
	filesDesc = prometheus.NewDesc("allowlistsync_synchronizer_files",
		"Files in the synchronizer's status, by phase.", []string{"synchronizer", "phase"}, nil)
	lastSuccessDesc = prometheus.NewDesc("allowlistsync_synchronizer_last_success_timestamp_seconds",
		"When all of the synchronizer's installed files were last known to be current.", []string{"synchronizer"}, nil)
	removalsDesc = prometheus.NewDesc("allowlistsync_synchronizer_pending_removals",
		"Allowlists of the synchronizer that have been withdrawn and are still in force.", []string{"synchronizer"}, nil)
	removalDeadlineDesc = prometheus.NewDesc("allowlistsync_synchronizer_removal_deadline_timestamp_seconds",
		"The first deadline among those, if there are any.", []string{"synchronizer"}, nil)
	expiryDesc = prometheus.NewDesc("allowlistsync_allowlist_expiry_timestamp_seconds",
		"When an installed allowlist stops admitting pods, if it has an expiry.", []string{"allowlist"}, nil)
)

// statusCollector reads the cluster at each scrape, so a deleted object leaves no series behind.
type statusCollector struct {
	cache   client.Reader
	elected <-chan struct{}
}

func (statusCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- readyDesc
	descs <- filesDesc
	descs <- lastSuccessDesc
	descs <- removalsDesc
	descs <- removalDeadlineDesc
	descs <- expiryDesc
}

func (c statusCollector) Collect(samples chan<- prometheus.Metric) {
	select {
	case <-c.elected:
		c.collectSynchronizers(samples)
		c.collectExpiries(samples)
	default:
	}
}

func (c statusCollector) collectExpiries(samples chan<- prometheus.Metric) {
	var list v1.WorkloadAllowlistList
	if err := c.cache.List(context.Background(), &list, client.UnsafeDisableDeepCopy); err != nil {
		return
	}
	for i := range list.Items {
		a := &list.Items[i]
		if extensions, _ := allowlist.ReadExtensions(a.Annotations); !extensions.Expires.IsZero() && allowlist.Installed(a) {
			samples <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(extensions.Expires.Unix()), a.Name)
		}
	}
}

func (c statusCollector) collectSynchronizers(samples chan<- prometheus.Metric) {
	var list v1.AllowlistSynchronizerList
	if err := c.cache.List(context.Background(), &list, client.UnsafeDisableDeepCopy); err != nil {
		return
	}
	for i := range list.Items {
		object := &list.Items[i]
		gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
			samples <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), append([]string{object.Name}, labels...)...)
		}
		files := map[v1.Phase]int64{}
		var lastSuccess *metav1.Time
		for _, entry := range object.Status.ManagedAllowlistStatus {
			files[entry.Phase]++
			oldestSoFar := lastSuccess == nil || entry.LastSuccessfulSync.Before(lastSuccess)
			if oldestSoFar && entry.Phase != v1.PhaseFailed {
				lastSuccess = entry.LastSuccessfulSync
			}
		}
		for _, phase := range []v1.Phase{v1.PhaseInstalled, v1.PhaseStale, v1.PhaseFailed} {
			gauge(filesDesc, files[phase], string(phase))
		}
		removals := object.Status.PendingRemovals
		gauge(removalsDesc, int64(len(removals)))
		if len(removals) > 0 {
			first := slices.MinFunc(removals, func(a, b v1.PendingRemoval) int { return a.Deadline.Compare(b.Deadline.Time) })
			gauge(removalDeadlineDesc, first.Deadline.Unix())
		}
		if object.Ready() {
			gauge(readyDesc, 1)
			lastSuccess = object.Status.LastSyncAttempt
		} else {
			gauge(readyDesc, 0)
		}
		if lastSuccess != nil {
			gauge(lastSuccessDesc, lastSuccess.Unix())
		}
	}
}
