{{- $labels := .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
  {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "allowlistsync.selector" . | nindent 6 }}
  endpoints:
  - port: metrics
    scheme: https
    # The label namespace is that of the pod which was judged, not the operator's.
    honorLabels: true
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # Each pod signs its own certificate for metrics.
    tlsConfig:
      insecureSkipVerify: true
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
  {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "name" "allowlistsync-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  allowlistsync.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
