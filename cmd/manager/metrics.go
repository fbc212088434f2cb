package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// These count for packages that should not depend on Prometheus.
var (
	bucketRequests     = counter("allowlistsync_bucket_requests_total", "HTTP requests to Cloud Storage and S3, retries included.", "kind", "result")
	gateAnswers        = counter("allowlistsync_gate_answers_total", "Answers of the HTTP gate.", "kind", "result")
	notificationErrors = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "allowlistsync_notification_errors_total",
		Help: "Failures to receive from the Pub/Sub subscription. A lasting one counts about once a minute.",
	})
)

func exportViewAge(age func() time.Duration) {
	promauto.With(metrics.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "allowlistsync_view_age_seconds",
		Help: "Time since this replica last knew its allowlists to be current.",
	}, func() float64 { return age().Seconds() })
}

func counter(name, help, firstLabel, secondLabel string) func(first, second string) {
	vector := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{firstLabel, secondLabel})
	return func(first, second string) { vector.WithLabelValues(first, second).Inc() }
}
