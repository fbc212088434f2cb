{{- if include "allowlistsync.enforcing" . }}
{{- $metadata := dict "root" . "name" "allowlistsync-webhook" }}
apiVersion: v1
kind: Service
metadata:
  name: allowlistsync-webhook
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {{- include "allowlistsync.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
{{- if .Values.enforcement.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "allowlistsync.metadata" $metadata | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA, so that renewing the serving certificate does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "name" "allowlistsync-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: allowlistsync
  duration: 87600h
  secretName: allowlistsync-ca
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: allowlistsync-webhook}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "name" "allowlistsync-ca") | nindent 2 }}
spec:
  ca: {secretName: allowlistsync-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "allowlistsync.metadata" $metadata | nindent 2 }}
spec:
  dnsNames: [allowlistsync-webhook.{{ .Release.Namespace }}.svc]
  secretName: allowlistsync-webhook-tls
  issuerRef: {name: allowlistsync-ca}
{{- else }}
# The manager fills this in, so that every render is the same.
apiVersion: v1
kind: Secret
metadata:
  {{- include "allowlistsync.metadata" $metadata | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "allowlistsync.metadata" (merge (dict "cluster" true) $metadata) | nindent 2 }}
  {{- if .Values.enforcement.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/allowlistsync-webhook
  {{- end }}
{{- $webhooks := .Files.Get "files/webhooks.yaml" | replace "OWN_NAMESPACE" .Release.Namespace | fromYamlArray }}
{{- range $webhooks }}
{{- $_ := set . "timeoutSeconds" $.Values.enforcement.timeoutSeconds }}
{{- end }}
webhooks: {{- toYaml $webhooks | nindent 0 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {operations: [CREATE, UPDATE], apiGroups: [auto.gke.io], apiVersions: ["*"], resources: [workloadallowlists]}
  validations:
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:allowlistsync'
    reason: Forbidden
    message: only the operator may create or change a WorkloadAllowlist; put the file in the bucket
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true) | nindent 2 }}
spec:
  policyName: allowlistsync
  validationActions: [Deny]
{{- end }}
