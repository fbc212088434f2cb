{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "allowlistsync.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  {{- $ports := dict "metrics" .Values.networkPolicy.metricsFrom }}
  {{- if include "allowlistsync.servingGate" . }}
  {{- $_ := set $ports "gate" .Values.networkPolicy.gateFrom }}
  {{- end }}
  {{- range $port, $from := $ports }}
  - ports:
    - port: {{ $port }}
    from: {{- $from | default (list (dict "namespaceSelector" dict)) | toYaml | nindent 4 }}
  {{- end }}
  {{- if include "allowlistsync.enforcing" . }}
  # No selector names the API server, so this is open unless its addresses are given.
  - ports:
    - port: webhook
    {{- with .Values.networkPolicy.webhookFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
