apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi
spec:
  selector:
    matchLabels: {app: csi}
  template:
    metadata:
      labels: {app: csi}
    spec:
      containers:
      - name: node
        image: eu.registry.example/csi:1.4.2
        args: [--v=2, "--endpoint=unix:///csi/csi.sock"]
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        securityContext: {privileged: true}
        volumeMounts:
        - {name: socket, mountPath: /csi}
        - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
      - name: registrar
        image: registry.example/registrar:2.0
        volumeMounts:
        - {name: socket, mountPath: /csi}
      volumes:
      - name: socket
        hostPath: {path: /var/lib/kubelet/plugins/csi.example.com, type: DirectoryOrCreate}
      - name: pods
        hostPath: {path: /var/lib/kubelet/pods}
