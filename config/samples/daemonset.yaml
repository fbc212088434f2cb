# The agent of docs/tutorial.md. It sees the node's processes and reads its /sys.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: disk-monitor
spec:
  selector:
    matchLabels:
      app: disk-monitor
  template:
    metadata:
      labels:
        app: disk-monitor
    spec:
      hostPID: true
      containers:
      - name: monitor
        image: registry.example/disk-monitor:1.0
        volumeMounts:
        - name: sys
          mountPath: /host/sys
          readOnly: true
      volumes:
      - name: sys
        hostPath:
          path: /sys
