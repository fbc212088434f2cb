{{- if include "allowlistsync.trusting" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "name" "allowlistsync-trust") | nindent 2 }}
data:
  {{- range $file, $pem := dict "keys.pem" .Values.trustedKeys "storage-ca.pem" .Values.storageCA }}
  {{- if contains "PRIVATE KEY" ($pem | default "") }}
  {{- fail "trustedKeys and storageCA take no private key; give the public one, such as cosign.pub" }}
  {{- end }}
  {{- if $pem }}
  {{ $file }}: {{ toJson $pem }}
  {{- end }}
  {{- end }}
{{- end }}
