# Both namespaces are enforced at the level baseline. Only monitoring may run the example agents.
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
  labels:
    allowlistsync.io/mode: enforce
  annotations:
    allowlistsync.io/allowlists: log-shipper-*
---
apiVersion: v1
kind: Namespace
metadata:
  name: tenant
  labels:
    allowlistsync.io/mode: enforce
