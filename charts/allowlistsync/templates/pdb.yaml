apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "allowlistsync.selector" . | nindent 6 }}
