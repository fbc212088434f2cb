{{- /*
The webhooks of one configuration. This is a plain Go template, which the tests render without Helm. It gets:
  .namespace       the operator's own
  .timeoutSeconds
  .restricted      whether this is the configuration for the level restricted, or the one for the other levels

The match conditions run in the API server, so they hold while the manager is down. They decide
nothing: they only keep from the webhook what it is sure to allow, and a test holds them to that.
This CEL has no variables, so [value].all(name, ...) gives a value a name.
*/ -}}
- name: enforce.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Fail
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: &enforce
    service: {name: allowlistsync-webhook, namespace: "{{ .namespace }}", path: /enforce}
  namespaceSelector:
    matchExpressions:
    # A value that is not known counts as the strictest, here and for the other labels.
    - &has-a-mode {key: allowlistsync.io/mode, operator: Exists}
    - &enforcing {key: allowlistsync.io/mode, operator: NotIn, values: [warn, "off"]}
    - &not-our-own {key: kubernetes.io/metadata.name, operator: NotIn, values: ["{{ .namespace }}"]}
    {{- template "allowlistsync.level" . }}
  rules: &pods
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers]}
  - {operations: [CONNECT], apiGroups: [""], apiVersions: [v1], resources: [pods/attach, pods/exec, pods/portforward, pods/proxy]}
  matchConditions:
  - &no-break-glass
    name: no-break-glass
    expression: >-
      !has(request.userInfo.groups) || !('allowlistsync:break-glass' in request.userInfo.groups)
  - &pod-has-changed
    name: something-judged-is-new
    expression: >-
      request.operation != 'UPDATE' ||
      object.metadata.?labels[?'cloud.google.com/matching-allowlist'] != oldObject.metadata.?labels[?'cloud.google.com/matching-allowlist'] ||
      [object.spec, oldObject.spec].exists(spec, spec.exists(field,
        !(field in ['activeDeadlineSeconds', 'affinity', 'nodeSelector', 'schedulingGates', 'terminationGracePeriodSeconds', 'tolerations']) &&
        object.spec[?field] != oldObject.spec[?field]))
  - &pod-is-unusual
    name: not-plainly-harmless
    expression: >-
      request.operation == 'CONNECT' || ![object].all(pod, {{ template "allowlistsync.harmless" . }})
- name: warn.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: &warn
    service: {name: allowlistsync-webhook, namespace: "{{ .namespace }}", path: /warn}
  namespaceSelector:
    matchExpressions:
    - &warning {key: allowlistsync.io/mode, operator: In, values: [warn]}
    - *not-our-own
    {{- template "allowlistsync.level" . }}
  rules: *pods
  matchConditions: [*no-break-glass, *pod-has-changed, *pod-is-unusual]
- name: workloads.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: *warn
  namespaceSelector:
    matchExpressions:
    - *has-a-mode
    - &not-off {key: allowlistsync.io/mode, operator: NotIn, values: ["off"]}
    - {key: allowlistsync.io/workloads, operator: NotIn, values: [refuse]}
    - *not-our-own
    {{- template "allowlistsync.level" . }}
  rules: &workloads
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [podtemplates, replicationcontrollers]}
  - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets]}
  - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, jobs]}
  - {operations: [CREATE, UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts]}
  matchConditions: &workload-needs-review
  - *no-break-glass
  - name: has-a-template-of-its-own
    expression: "!has(object.?spec.workloadRef)"
  - name: the-template-is-new
    expression: >-
      request.operation != 'UPDATE' ||
      {{ template "allowlistsync.template" "object" }} !=
      {{ template "allowlistsync.template" "oldObject" }}
  - name: not-plainly-harmless
    expression: >-
      [{{ template "allowlistsync.template" "object" }}].all(template,
        template.hasValue() && ![template.value()].all(pod, {{ template "allowlistsync.harmless" . }}))
- name: refuse-workloads.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: *enforce
  namespaceSelector:
    matchExpressions:
    - *has-a-mode
    - *enforcing
    - {key: allowlistsync.io/workloads, operator: Exists}
    - {key: allowlistsync.io/workloads, operator: NotIn, values: [warn]}
    - *not-our-own
    {{- template "allowlistsync.level" . }}
  rules: *workloads
  matchConditions: *workload-needs-review
# The mode warn refuses nothing, whatever the other label says.
- name: warn-workloads.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: *warn
  namespaceSelector:
    matchExpressions:
    - *warning
    - {key: allowlistsync.io/workloads, operator: In, values: [refuse]}
    - *not-our-own
    {{- template "allowlistsync.level" . }}
  rules: *workloads
  matchConditions: *workload-needs-review
{{- if not .restricted }}
- name: namespaces.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: {{ .timeoutSeconds }}
  clientConfig: *warn
  namespaceSelector:
    matchExpressions: [*has-a-mode, *not-off, *not-our-own]
  rules:
  - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
  matchConditions:
  - *no-break-glass
  - name: enforcement-changes
    expression: >-
      ['allowlistsync.io/mode', 'allowlistsync.io/level'].exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
      object.metadata.?annotations[?'allowlistsync.io/allowlists'] != oldObject.metadata.?annotations[?'allowlistsync.io/allowlists']
{{- end }}

{{- /* A selector has no "or", so a level that is not known matches both configurations. They give the same verdict. */}}
{{- define "allowlistsync.level" }}
    {{- if .restricted }}
    - {key: allowlistsync.io/level, operator: Exists}
    - {key: allowlistsync.io/level, operator: NotIn, values: [baseline, autopilot]}
    {{- else }}
    - {key: allowlistsync.io/level, operator: NotIn, values: [restricted]}
    {{- end }}
{{- end }}

{{- /* The pod template of any kind of workload, as an optional. */}}
{{- define "allowlistsync.template" }}{{ . }}.?template.or({{ . }}.?spec.?template).or({{ . }}.?spec.?jobTemplate.?spec.?template){{ end }}

{{- /* Whether a probe or a hook goes to the pod itself. */}}
{{- define "allowlistsync.local" }}!has({{ . }}.?httpGet.host) && !has({{ . }}.?tcpSocket.host){{ end }}

{{- /*
Whether pod has only shapes that are known to be harmless. A volume type or a security setting that is not
listed is not. Nor is a pod so large that the API server might give up on it, which would refuse it.
*/}}
{{- define "allowlistsync.harmless" }}
        !has(pod.spec.hostIPC) && !has(pod.spec.hostNetwork) && !has(pod.spec.hostPID) &&
        (!has(pod.spec.volumes) || size(pod.spec.volumes) <= 1000 && pod.spec.volumes.all(volume, size(volume) == 2 && (
          has(volume.projected) || has(volume.configMap) || has(volume.secret) || has(volume.emptyDir) || has(volume.persistentVolumeClaim) ||
          has(volume.downwardAPI) || has(volume.csi) || has(volume.ephemeral) || has(volume.image)
          {{- if not .restricted }} || has(volume.nfs) || has(volume.gcePersistentDisk){{ end }}))) &&
        (!has(pod.?metadata.annotations) || pod.metadata.annotations.all(key, !key.startsWith('container.apparmor.security.beta.kubernetes.io/') ||
          pod.metadata.annotations[key] == 'runtime/default' || pod.metadata.annotations[key].startsWith('localhost/'))) &&
        [pod.spec.containers + pod.spec.?initContainers.orValue([]) + pod.spec.?ephemeralContainers.orValue([])].all(containers,
          size(containers) <= 200 &&
          containers.all(c,
            !c.?hostCgroupNamespace.orValue(false) &&
            (!has(c.ports) || c.ports.all(port, !has(port.hostPort))) &&
            (!has(c.livenessProbe) || {{ template "allowlistsync.local" "c.livenessProbe" }}) &&
            (!has(c.readinessProbe) || {{ template "allowlistsync.local" "c.readinessProbe" }}) &&
            (!has(c.startupProbe) || {{ template "allowlistsync.local" "c.startupProbe" }}) &&
            (!has(c.lifecycle) || c.lifecycle.all(hook, hook == 'stopSignal' || {{ template "allowlistsync.local" "c.lifecycle[hook]" }}))
            {{- if .restricted }} &&
            has(c.securityContext) && !c.securityContext.?allowPrivilegeEscalation.orValue(true) &&
            'ALL' in c.securityContext.?capabilities.?drop.orValue([]) &&
            (has(c.securityContext.runAsNonRoot) || pod.spec.?securityContext.?runAsNonRoot.hasValue()) &&
            (has(c.securityContext.seccompProfile) || pod.spec.?securityContext.?seccompProfile.hasValue())
            {{- end }}) &&
          (containers + [pod.spec]).all(holder, !has(holder.securityContext) || holder.securityContext.all(field,
            field in ['allowPrivilegeEscalation', 'readOnlyRootFilesystem', 'runAsGroup', 'fsGroup', 'fsGroupChangePolicy',
              'supplementalGroups', 'supplementalGroupsPolicy', 'seLinuxChangePolicy'{{ if not .restricted }}, 'runAsUser', 'runAsNonRoot'{{ end }}] ||
            [holder.securityContext[field]].all(value,
              {{- if .restricted }}
              field == 'runAsUser' && value != 0 ||
              field == 'runAsNonRoot' && value ||
              {{- end }}
              field == 'capabilities' && (!has(value.add) || value.add.all(added, added in ['NET_BIND_SERVICE'
                {{- if not .restricted }}, 'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD',
                'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'{{ end }}])) ||
              field in ['seccompProfile', 'appArmorProfile'] && value.type in ['RuntimeDefault', 'Localhost'] ||
              field == 'privileged' && !value ||
              field == 'procMount' && value == 'Default' ||
              field == 'seLinuxOptions' && value.all(option, option == 'level' || option == 'type' && value.type == 'container_t') ||
              field == 'windowsOptions' && !value.?hostProcess.orValue(false) ||
              field == 'sysctls' && value.all(sysctl, sysctl.name in
                ['net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ip_local_port_range', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_syncookies'])))))
{{- end }}
