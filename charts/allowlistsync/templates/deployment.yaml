{{- $credentials := .Values.credentials }}
{{- if not (or .Values.observeOnly .Values.bucket .Values.allowedSources) }}
{{- fail "set bucket or allowedSources, or observeOnly=true on GKE" }}
{{- end }}
{{- if gt (len (compact (list $credentials.anonymous $credentials.secretName $credentials.federation.audience))) 1 }}
{{- fail "set only one of credentials.anonymous, credentials.secretName and credentials.federation.audience" }}
{{- end }}
{{- if and $credentials.anonymous $credentials.awsSecretName }}
{{- fail "set only one of credentials.anonymous and credentials.awsSecretName" }}
{{- end }}
{{- $mountAWS := and (not .Values.observeOnly) $credentials.awsSecretName }}
{{- $mountTrust := include "allowlistsync.trusting" . }}
{{- $mountGoogle := and (not .Values.observeOnly) (or $credentials.secretName $credentials.federation.audience) }}
{{- $enforcing := include "allowlistsync.enforcing" . }}
{{- $webhookPort := .Values.enforcement.port | default 9443 | int }}
{{- if and $enforcing .Values.hostNetwork (eq $webhookPort 10250) }}
{{- fail "with hostNetwork, enforcement.port cannot be 10250, which is the kubelet's" }}
{{- end }}
{{- $tolerations := .Values.tolerations | default list }}
{{- if .Values.hostNetwork }}
{{- /* A node has these until its network plugin runs, and that may be waiting for the webhook. */}}
{{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/network-unavailable" }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- end }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with .Values.storageCA }}
{{- /* Unlike the keys, this is read only at the start. */}}
{{- $_ := set $annotations "checksum/storage-ca" (sha256sum .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "allowlistsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the ports of an old one.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels: {{- include "allowlistsync.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "allowlistsync.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: allowlistsync
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      # The node's resolver, since the cluster's needs the network plugin.
      dnsPolicy: Default
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "allowlistsync.selector" . | nindent 12 }}
      {{- $placement := dict "priorityClassName" (include "allowlistsync.priorityClass" .) "tolerations" $tolerations }}
      {{- range $key, $value := merge $placement (pick .Values "imagePullSecrets" "nodeSelector" "affinity") }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
      - name: manager
        {{- with .Values.image }}
        image: {{ printf "%s:%s%s" .repository (.tag | default $.Chart.AppVersion) (ternary "" (print "@" .digest) (empty .digest)) | quote }}
        imagePullPolicy: {{ .pullPolicy }}
        {{- end }}
        args:
        - --leader-elect
        - --namespace={{ .Release.Namespace }}
        - --log-level={{ .Values.logLevel }}
        {{- if not (include "allowlistsync.servingGate" .) }}
        - --gate-bind-address=0
        {{- else if (.Values.gate).details }}
        - --gate-details
        {{- end }}
        {{- with (.Values.gate).clusterNames }}
        - {{ print "--cluster-names=" (join "," .) | quote }}
        {{- end }}
        {{- if .Values.observeOnly }}
        - --observe-only
        {{- else }}
        - --poll-interval={{ .Values.pollInterval }}
        - --sync-timeout={{ .Values.syncTimeout }}
        - --orphan-grace={{ .Values.orphanGrace }}
        - --removal-deadline={{ .Values.removalDeadline | default "30s" }}
        {{- if .Values.trustedKeys }}
        - --trusted-keys=/var/run/trust/keys.pem
        {{- end }}
        {{- range $flag, $value := dict "bucket" .Values.bucket "allowed-sources" (join "," .Values.allowedSources) "subscription" .Values.subscription "storage-endpoint" .Values.storageEndpoint "expected-bucket-owner" .Values.expectedBucketOwner "anonymous" $credentials.anonymous }}
        {{- if $value }}
        - {{ printf "--%s=%v" $flag $value | quote }}
        {{- end }}
        {{- end }}
        {{- end }}
        {{- if $enforcing }}
        - --webhook-bind-address=:{{ $webhookPort }}
        - --webhook-cert-dir=/var/run/webhook
        - --webhook-self-sign={{ not .Values.enforcement.certManager }}
        {{- range .Values.enforcement.imageMirrors }}
        - {{ print "--image-mirror=" . | quote }}
        {{- end }}
        {{- end }}
        env:
        # Makes the garbage collector work harder before the container is killed.
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef:
              resource: limits.memory
              divisor: "1"
        {{- range $name, $value := dict "STORAGE_EMULATOR_HOST" .Values.emulator.storageHost "PUBSUB_EMULATOR_HOST" .Values.emulator.pubsubHost }}
        {{- if $value }}
        - name: {{ $name }}
          value: {{ $value | quote }}
        {{- end }}
        {{- end }}
        {{- if $mountGoogle }}
        - name: GOOGLE_APPLICATION_CREDENTIALS
          value: /var/run/google/credentials.json
        {{- end }}
        {{- if $mountAWS }}
        - name: AWS_SHARED_CREDENTIALS_FILE
          value: /var/run/aws/credentials
        {{- end }}
        {{- if and $mountTrust .Values.storageCA }}
        - name: AWS_CA_BUNDLE
          value: /var/run/trust/storage-ca.pem
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: probes, containerPort: 8081}
        {{- if include "allowlistsync.servingGate" . }}
        - {name: gate, containerPort: 8082}
        {{- end }}
        - {name: metrics, containerPort: 8443}
        {{- if $enforcing }}
        - {name: webhook, containerPort: {{ $webhookPort }}}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          initialDelaySeconds: 10
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 3
          timeoutSeconds: 3
        lifecycle:
          # Keeps answering until the Service has stopped sending requests here.
          preStop:
            sleep: {seconds: 5}
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        {{- if or $mountGoogle $mountAWS $mountTrust $enforcing }}
        volumeMounts:
        {{- if $mountAWS }}
        - {name: aws, mountPath: /var/run/aws, readOnly: true}
        {{- end }}
        {{- if $mountTrust }}
        - {name: trust, mountPath: /var/run/trust, readOnly: true}
        {{- end }}
        {{- if $mountGoogle }}
        - {name: google, mountPath: /var/run/google, readOnly: true}
        {{- end }}
        {{- if $enforcing }}
        - {name: webhook, mountPath: /var/run/webhook}
        {{- end }}
      volumes:
      {{- end }}
      {{- if $mountAWS }}
      - name: aws
        secret: {secretName: {{ $credentials.awsSecretName | quote }}, optional: true}
      {{- end }}
      {{- if $mountTrust }}
      - name: trust
        configMap: {name: allowlistsync-trust}
      {{- end }}
      {{- if include "allowlistsync.selfSigning" . }}
      - name: webhook
        emptyDir: {medium: Memory, sizeLimit: 1Mi}
      {{- else if $enforcing }}
      - name: webhook
        secret: {secretName: allowlistsync-webhook-tls}
      {{- end }}
      {{- if $mountGoogle }}
      - name: google
        {{- if $credentials.secretName }}
        secret:
          secretName: {{ $credentials.secretName | quote }}
          # Without the Secret the pod still starts, and each synchronizer's status says what is missing.
          optional: true
          items:
          - {key: {{ $credentials.secretKey | quote }}, path: credentials.json}
        {{- else }}
        projected:
          sources:
          - configMap: {name: allowlistsync-federation}
          - serviceAccountToken:
              path: token
              audience: {{ print "https:" $credentials.federation.audience | quote }}
              expirationSeconds: 3600
        {{- end }}
        {{- end }}
