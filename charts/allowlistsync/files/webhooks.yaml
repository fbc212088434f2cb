# The chart fills in the namespace and the timeout.
- name: enforce.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service: {name: allowlistsync-webhook, namespace: "OWN_NAMESPACE", path: /enforce}
  namespaceSelector:
    matchExpressions:
    - {key: allowlistsync.io/mode, operator: In, values: [enforce]}
    - &not-our-own {key: kubernetes.io/metadata.name, operator: NotIn, values: ["OWN_NAMESPACE"]}
  rules: &pods
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers]}
  - {operations: [CONNECT], apiGroups: [""], apiVersions: [v1], resources: [pods/attach, pods/exec, pods/portforward]}
  # Removing a finalizer must work even while the webhook is down.
  matchConditions: &changed
  - name: something-matched-may-have-changed
    expression: >-
      request.operation != 'UPDATE' || object.spec != oldObject.spec ||
      object.metadata.?labels[?'cloud.google.com/matching-allowlist'] != oldObject.metadata.?labels[?'cloud.google.com/matching-allowlist']
- name: warn.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig: &warn
    service: {name: allowlistsync-webhook, namespace: "OWN_NAMESPACE", path: /warn}
  namespaceSelector:
    matchExpressions:
    - {key: allowlistsync.io/mode, operator: In, values: [warn]}
    - *not-our-own
  rules: *pods
  matchConditions: *changed
- name: workloads.allowlistsync.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig: *warn
  namespaceSelector:
    matchExpressions:
    - {key: allowlistsync.io/mode, operator: In, values: [enforce, warn]}
    - *not-our-own
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [podtemplates, replicationcontrollers]}
  - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets, deployments, replicasets, statefulsets]}
  - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, jobs]}
  - {operations: [CREATE, UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts]}
