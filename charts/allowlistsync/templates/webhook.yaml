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
{{- /* A match condition cannot see the namespace, so each filter needs a configuration of its own. */}}
{{- range $name, $restricted := dict "allowlistsync-webhook" false "allowlistsync-webhook-restricted" true }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "allowlistsync.metadata" (dict "root" $ "cluster" true "name" $name) | nindent 2 }}
  annotations:
    # AKS would otherwise rewrite the selectors, and leave out namespaces that ask to be enforced.
    admissions.enforcer/disabled: "true"
    {{- if $.Values.enforcement.certManager }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/allowlistsync-webhook
    {{- end }}
{{- $settings := dict "namespace" $.Release.Namespace "timeoutSeconds" $.Values.enforcement.timeoutSeconds "restricted" $restricted "Template" $.Template }}
webhooks: {{- tpl ($.Files.Get "files/webhooks.yaml") $settings | fromYamlArray | toYaml | nindent 0 }}
{{- end }}
{{- end }}
