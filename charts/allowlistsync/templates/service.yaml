apiVersion: v1
kind: Service
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector: {{- include "allowlistsync.selector" . | nindent 4 }}
  ports:
  {{- if include "allowlistsync.servingGate" . }}
  - {name: gate, port: 8082, targetPort: gate}
  {{- end }}
  - {name: metrics, port: 8443, targetPort: metrics}
