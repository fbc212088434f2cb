# The pod of workload.yaml in a tenant's namespace, where it is refused.
apiVersion: v1
kind: Pod
metadata:
  name: node-monitor
  namespace: tenant
spec:
  hostPID: true
  containers:
  - name: monitor
    image: registry.example/node-monitor:1.4.0
    securityContext:
      capabilities:
        add:
        - SYS_RESOURCE
