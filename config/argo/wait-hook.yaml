# A template for a Helm chart: a hook that holds the release until a synchronizer is
# Ready. Argo CD runs it as a PreSync hook. Set the image and the synchronizer's
# name, and give the synchronizer a hook weight below 10.
{{- /* Every chart that copies this gets objects of its own, also in one namespace or one release. */}}
{{- $name := printf "allowlist-wait-%s" (printf "%s/%s/%s" .Release.Namespace .Release.Name .Template.Name | sha256sum | trunc 16) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "9"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "9"
rules:
- apiGroups: [auto.gke.io]
  resources: [allowlistsynchronizers, workloadallowlists]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "9"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
- kind: ServiceAccount
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: wait
        # No image is published: build one from the Dockerfile and name it here.
        image: example.invalid/allowlistsync
        command: [kubectl-allowlist]
        # Shorter than Helm's own five minutes, so that the log has the reason.
        args: [wait, example, --timeout=4m]
        resources:
          requests:
            cpu: 50m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
