{{- with .Values.credentials.federation }}
{{- if and .audience (not $.Values.observeOnly) }}
{{- $config := dict "type" "external_account" "audience" .audience "subject_token_type" "urn:ietf:params:oauth:token-type:jwt" "token_url" "https://sts.googleapis.com/v1/token" "credential_source" (dict "file" "/var/run/google/token") }}
{{- with .serviceAccount }}
{{- $_ := set $config "service_account_impersonation_url" (printf "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/%s:generateAccessToken" .) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "allowlistsync.metadata" (dict "root" $ "name" "allowlistsync-federation") | nindent 2 }}
data:
  credentials.json: {{ toJson $config | quote }}
{{- end }}
{{- end }}
