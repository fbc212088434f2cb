# Lets a monitor see the node's processes.
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: node-monitor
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
