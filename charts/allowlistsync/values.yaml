# docs/configuration.md describes every value.

bucket: ""
allowedSources: []
observeOnly: false
pollInterval: 1m
syncTimeout: 1m
orphanGrace: 30s
removalDeadline: 30s
subscription: ""
storageEndpoint: ""
logLevel: info

# Set at most one. With none, the pod uses Workload Identity.
credentials:
  anonymous: false
  secretName: ""
  secretKey: key.json
  federation:
    audience: ""
    serviceAccount: ""

emulator:
  storageHost: ""
  pubsubHost: ""

gate:
  enabled: true
  details: false
  clusterNames: []

enforcement:
  enabled: true
  certManager: false
  timeoutSeconds: 10
  port: 9443
  imageMirrors: []

crds:
  install: true

# No image is published. Build one from the Dockerfile.
image:
  repository: allowlistsync
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests:
    cpu: 50m
    memory: 160Mi
  limits:
    memory: 512Mi
hostNetwork: false
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
serviceAccount:
  annotations: {}

networkPolicy:
  enabled: false
  gateFrom: []
  metricsFrom: []
  webhookFrom: []

monitoring:
  serviceMonitor: false
  prometheusRule: false
  dashboard: false
  labels: {}
