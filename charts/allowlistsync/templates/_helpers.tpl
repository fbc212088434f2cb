{{/*
A cluster has one operator, since both kinds are cluster-scoped. So every name is
fixed: a second release fails to install, where it would otherwise fight the first.
*/}}
{{- define "allowlistsync.metadata" -}}
name: {{ .name | default "allowlistsync" }}
{{- if not .cluster }}
namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- include "allowlistsync.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{- end }}

{{- define "allowlistsync.selector" -}}
app.kubernetes.io/name: allowlistsync
{{- end }}

{{- define "allowlistsync.subjects" -}}
subjects:
- kind: ServiceAccount
  name: allowlistsync
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "allowlistsync.enforcing" -}}
{{- if and .Values.enforcement.enabled (not .Values.observeOnly) }}true{{ end }}
{{- end }}

{{- define "allowlistsync.selfSigning" -}}
{{- if and (include "allowlistsync.enforcing" .) (not .Values.enforcement.certManager) }}true{{ end }}
{{- end }}

{{/* Privileged agents cannot start without the webhook, so it must not be the first to lose its place. */}}
{{- define "allowlistsync.priorityClass" -}}
{{- if .Values.priorityClassName }}{{ .Values.priorityClassName }}{{ else if include "allowlistsync.enforcing" . }}system-cluster-critical{{ end }}
{{- end }}

{{/* Values that were kept from an older release have no gate. */}}
{{- define "allowlistsync.servingGate" -}}
{{- if dig "enabled" true (.Values.gate | default dict) }}true{{ end }}
{{- end }}

{{- define "allowlistsync.trusting" -}}
{{- if and (or .Values.trustedKeys .Values.storageCA) (not .Values.observeOnly) }}true{{ end }}
{{- end }}
