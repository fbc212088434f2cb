apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: probe
spec:
  selector:
    matchLabels: {app: probe}
  template:
    metadata:
      labels: {app: probe}
    spec:
      hostNetwork: true
      initContainers:
      - name: setup
        image: registry.example/probe:3
        command: [/probe, setup]
        securityContext:
          capabilities: {add: [NET_ADMIN], drop: [all]}
      containers:
      - name: probe
        image: registry.example/probe:3
        envFrom:
        - secretRef: {name: probe}
        livenessProbe:
          exec: {command: [/probe, health]}
        readinessProbe:
          httpGet: {port: 8080}
        volumeMounts:
        - {name: settings, mountPath: /etc/probe}
      volumes:
      - name: settings
        configMap: {name: release-probe}
