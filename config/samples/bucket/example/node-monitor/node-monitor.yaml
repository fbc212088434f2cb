# Lets a monitor see the node's processes, in the namespace monitoring and no other.
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: node-monitor
  annotations:
    allowlistsync.io/namespaces: monitoring
exemptions:
- autogke-disallow-hostnamespaces
- autogke-default-linux-capabilities
matchingCriteria:
  hostPID: true
  containers:
  - name: monitor
    image: registry.example/node-monitor
    securityContext:
      capabilities:
        add:
        - SYS_RESOURCE
