# A misspelt label must not pass for one that enforces. One that is there already
# may stay, so that its namespace can still be changed and deleted.
failurePolicy: Fail
matchConstraints:
  resourceRules:
  - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
variables:
- name: values
  expression: >-
    {'allowlistsync.io/mode': ['enforce', 'warn', 'off'],
     'allowlistsync.io/level': ['baseline', 'restricted', 'autopilot'],
     'allowlistsync.io/workloads': ['warn', 'refuse']}
- name: wrong
  expression: >-
    variables.values.filter(key, object.metadata.?labels[?key].hasValue() && !(object.metadata.labels[key] in variables.values[key]) &&
      (oldObject == null || oldObject.metadata.?labels[?key] != object.metadata.?labels[?key]))
validations:
- expression: size(variables.wrong) == 0
  messageExpression: >-
    'the label ' + variables.wrong[0] + ' must be one of ' + variables.values[variables.wrong[0]].join(', ')
