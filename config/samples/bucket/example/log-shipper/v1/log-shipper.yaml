# Lets a log shipper read container logs and keep its position on the node.
# It lists no namespaces, so it applies only where one grants it, as namespaces.yaml does.
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: log-shipper-v1
exemptions:
- autogke-no-write-mode-hostpath
matchingCriteria:
  containers:
  - name: shipper
    image: registry.example/log-shipper
    args:
    - ^--level=(debug|info)$
    env:
    - name: ^SHIPPER_[A-Z_]+$
    volumeMounts:
    - name: logs
      mountPath: /var/log/pods
      readOnly: true
    - name: state
      mountPath: /state
  volumes:
  - name: logs
    hostPath:
      path: /var/log/pods
  - name: state
    hostPath:
      path: /var/lib/log-shipper
