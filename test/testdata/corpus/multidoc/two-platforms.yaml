---
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: example-probe-amd64
exemptions:
- autogke-disallow-hostnamespaces
- autogke-default-linux-capabilities
matchingCriteria:
  hostNetwork: true
  initContainers:
  - name: setup
    image: registry.example/probe
    command: [/probe, setup]
    securityContext:
      capabilities:
        add: [NET_ADMIN]
        drop: [ALL]
  containers:
  - name: probe
    image: registry.example/probe
    envFrom:
    - secretRef:
        name: probe
    livenessProbe:
      exec:
        command: [/probe, health]
    volumeMounts:
    - name: settings
      mountPath: /etc/probe
  volumes:
  - name: settings
    configMap:
      name: probe
      defaultMode: 420
---
# Nothing for Windows.
---
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: example-probe-arm64
exemptions:
- autogke-disallow-hostnamespaces
- autogke-default-linux-capabilities
matchingCriteria:
  hostNetwork: true
  initContainers:
  - name: setup
    image: registry.example/probe
    command: [/probe, setup]
    securityContext:
      capabilities:
        add: [NET_ADMIN]
        drop: [ALL]
  containers:
  - name: probe
    image: registry.example/probe
    envFrom:
    - secretRef:
        name: probe
    livenessProbe:
      exec:
        command: [/probe, health]
    volumeMounts:
    - name: settings
      mountPath: /etc/probe
  volumes:
  - name: settings
    configMap:
      name: probe
      defaultMode: 420
