{{- if include "allowlistsync.enforcing" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {operations: [CREATE, UPDATE], apiGroups: [auto.gke.io], apiVersions: ["*"], resources: [workloadallowlists]}
  matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:allowlistsync'
  validations:
  # Others may only take away finalizers and owners, as the garbage collector must to finish a deletion.
  - expression: >-
      request.operation == 'UPDATE' &&
      [object, oldObject].all(version, version.all(field, field == 'metadata' || object[?field] == oldObject[?field])) &&
      ['labels', 'annotations'].all(field, object.metadata[?field] == oldObject.metadata[?field]) &&
      ['finalizers', 'ownerReferences'].all(field, object.metadata[?field].orValue([]).all(item, item in oldObject.metadata[?field].orValue([])))
    reason: Forbidden
    message: only the operator may create or change a WorkloadAllowlist; put the file in the bucket
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "allowlistsync.metadata" (dict "root" . "cluster" true "name" "allowlistsync-namespaces") | nindent 2 }}
spec: {{- .Files.Get "files/namespace-policy.yaml" | fromYaml | toYaml | nindent 2 }}
{{- range list "allowlistsync" "allowlistsync-namespaces" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "allowlistsync.metadata" (dict "root" $ "cluster" true "name" .) | nindent 2 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
