apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true) | nindent 2 }}
rules:
- apiGroups: [auto.gke.io]
  resources: [allowlistsynchronizers, workloadallowlists]
  verbs: [get, list, watch]
{{- if not .Values.observeOnly }}
- apiGroups: [auto.gke.io]
  resources: [workloadallowlists]
  verbs: [create, update, delete]
- apiGroups: [auto.gke.io]
  resources: [allowlistsynchronizers/status]
  verbs: [update]
{{- end }}
# The gate reads Argo's objects, the workloads that Rollouts refer to, and when the CRDs arrive.
- apiGroups: [argoproj.io]
  resources: [applications, applicationsets, rollouts]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch]
{{- if not .Values.observeOnly }}
# A namespace has its mode, its level and its grants.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
{{- end }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [applications.argoproj.io, applicationsets.argoproj.io, rollouts.argoproj.io]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- if include "allowlistsync.enforcing" . }}
# A request to exec into a pod does not carry the pod, and labelling a namespace checks its pods.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list]
{{- end }}
{{- if include "allowlistsync.selfSigning" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [allowlistsync-webhook, allowlistsync-webhook-restricted]
  verbs: [get, update]
{{- end }}
# Requests for metrics are authenticated.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: allowlistsync
{{ include "allowlistsync.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- if not .Values.observeOnly }}
# A standby that refuses a pod asks the leader to look for its allowlist.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [allowlistsync-refusals]
  verbs: [list, watch, patch]
# The time of each bucket's newest signed index.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [allowlistsync-indexes]
  verbs: [get, update]
{{- end }}
{{- if include "allowlistsync.selfSigning" . }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch, create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [allowlistsync-webhook]
  verbs: [get, update]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: allowlistsync
{{ include "allowlistsync.subjects" . }}
---
# Writing either kind can grant root on a node, so only reading is aggregated.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true "name" "allowlistsync-view") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [auto.gke.io]
  resources: [allowlistsynchronizers, workloadallowlists]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true "name" "allowlistsync-metrics-reader") | nindent 2 }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
