# -- The bucket for synchronizers that name none: `NAME` in Cloud Storage, or `s3://NAME`.
bucket: ""
# -- Where allowlists may come from, as `gs://bucket/dir/*`, `s3://bucket/file` and so on. If empty, all of `bucket`.
# Withdrawing a source uninstalls what came from it.
allowedSources: []
# -- (string) PEM public keys, best given with `--set-file`. If set, only files that one of them has signed are installed.
# Only `null` turns signing off; an empty value is refused.
trustedKeys: null
# -- For GKE, where Google syncs and enforces: serve only the gate, with no CRDs and no right to write either kind.
observeOnly: false
# -- The longest time between two checks of a bucket.
pollInterval: 1m
# -- The deadline of one attempt against a bucket.
syncTimeout: 1m
# -- How long allowlists outlive their deleted synchronizer.
orphanGrace: 30s
# -- The longest that a withdrawn allowlist waits for a possible successor.
removalDeadline: 30s
# -- A Pub/Sub subscription, `projects/P/subscriptions/S`, that carries Cloud Storage's notifications.
subscription: ""
# -- The URL of a server that speaks S3's API, or of a private or regional endpoint.
storageEndpoint: ""
# -- PEM certificates to trust for an S3 server, in place of the public authorities.
storageCA: ""
# -- (string) The AWS account that must own the S3 buckets, or a comma-separated list of `BUCKET=ACCOUNT`. Give it with `--set-string`.
expectedBucketOwner: null
# -- `debug`, `info` or `error`.
logLevel: info

# With none of these, the pod uses its cloud's own identity: Workload Identity, EKS Pod Identity or IRSA.
credentials:
  # -- Read public buckets without credentials.
  anonymous: false
  # -- A Secret with a Google service account's key.
  secretName: ""
  # -- The key's name in that Secret.
  secretKey: key.json
  federation:
    # -- In place of a key, the provider of a Google workload identity pool, as `//iam.googleapis.com/projects/…`.
    audience: ""
    # -- A Google service account to impersonate after federating.
    serviceAccount: ""
  # -- For S3, a Secret whose key `credentials` holds a file in the format of `~/.aws/credentials`.
  awsSecretName: ""

emulator:
  # -- The URL of a Cloud Storage emulator.
  storageHost: ""
  # -- The host and port of a Pub/Sub emulator.
  pubsubHost: ""

gate:
  # -- Serve the gate over HTTP. Its Events and the plugin work without.
  enabled: true
  # -- Let anonymous callers see names and reasons.
  details: false
  # -- This cluster's other names and URLs in Argo CD.
  clusterNames: []

enforcement:
  # -- Install the webhook, and the policies on who writes allowlists and on namespaces' labels.
  enabled: true
  # -- Have cert-manager issue the webhook's certificate. Otherwise the manager makes its own.
  certManager: false
  # -- How long the API server waits for the webhook.
  timeoutSeconds: 10
  # -- The webhook's port in the pod. A private GKE cluster's API server reaches only 10250 by default.
  port: 9443
  # -- Entries of the form `PREFIX=UPSTREAM`. An image under the first counts as the same one under the second.
  imageMirrors: []

crds:
  # -- Install and upgrade the CRDs. Uninstalling keeps them.
  install: true

image:
  # -- Your build of the Dockerfile. No image is published.
  repository: allowlistsync
  # -- If empty, the chart's `appVersion`.
  tag: ""
  # -- Pins the image, as `sha256:…`.
  digest: ""
  # -- When a node pulls the image.
  pullPolicy: IfNotPresent
# -- The Secrets with which a node pulls it.
imagePullSecrets: []

# -- One replica syncs. Each serves the gate and the webhook.
replicas: 2
resources:
  requests:
    # -- An idle manager takes far less.
    cpu: 50m
    # -- Enough for 1,000 files and 6,000 Argo objects.
    memory: 160Mi
  limits:
    # -- Enough to reach the limits on files.
    memory: 512Mi
# -- For enforcing the network plugin's own namespace, or an API server that cannot reach pods, as on EKS with another plugin.
hostNetwork: false
# -- If empty, `system-cluster-critical` with enforcement and none without. A system class gets the ResourceQuota that GKE demands.
priorityClassName: ""
# -- The labels of the nodes that may run the manager.
nodeSelector: {}
# -- The taints that it tolerates.
tolerations: []
# -- Further rules for placing it. Replicas spread over nodes without any.
affinity: {}
# -- More labels for its pods.
podLabels: {}
# -- More annotations for its pods.
podAnnotations: {}
# -- More variables, such as `HTTPS_PROXY` or `AWS_REGION`.
extraEnv: []
serviceAccount:
  # -- For example `eks.amazonaws.com/role-arn` or `iam.gke.io/gcp-service-account`.
  annotations: {}

networkPolicy:
  # -- Limit ingress to the gate, the metrics and the webhook.
  enabled: false
  # -- The peers that may ask the gate. If empty, every pod.
  gateFrom: []
  # -- The peers that may read the metrics. If empty, every pod.
  metricsFrom: []
  # -- The addresses from which the API server calls the webhook. If empty, any.
  webhookFrom: []

monitoring:
  # -- Add a ServiceMonitor, for the Prometheus Operator.
  serviceMonitor: false
  # -- Add the alert rules, as a PrometheusRule.
  prometheusRule: false
  # -- Add the Grafana dashboard, as a ConfigMap labelled `grafana_dashboard`.
  dashboard: false
  # -- The labels by which Prometheus selects the first two.
  labels: {}
