{{- $priorityClass := include "allowlistsync.priorityClass" . }}
{{- if hasPrefix "system-" $priorityClass }}
# GKE allows a system priority class outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  hard:
    pods: "100"
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [{{ $priorityClass | quote }}]}
{{- end }}
