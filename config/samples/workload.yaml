# A pod that needs the allowlist in bucket/example/node-monitor.
apiVersion: v1
kind: Pod
metadata:
  name: node-monitor
  namespace: monitoring
spec:
  hostPID: true
  containers:
  - name: monitor
    image: registry.example/node-monitor:1.4.0
    securityContext:
      capabilities:
        add:
        - SYS_RESOURCE
