package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// These count for packages that should not depend on Prometheus.
var (
	bucketRequests     = counter("allowlistsync_bucket_requests_total", "HTTP requests to Cloud Storage, retries included.", "kind", "result")
	gateAnswers        = counter("allowlistsync_gate_answers_total", "Answers of the HTTP gate.", "kind", "result")
	admissionDecisions = counter("allowlistsync_admission_decisions_total", "Decisions of the admission webhook.", "request", "decision")
	notificationErrors = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "allowlistsync_notification_errors_total",
		Help: "Failures to receive from the Pub/Sub subscription. A lasting one counts about once a minute.",
	})
)

func counter(name, help, firstLabel, secondLabel string) func(first, second string) {
	vector := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{firstLabel, secondLabel})
	return func(first, second string) { vector.WithLabelValues(first, second).Inc() }
}
