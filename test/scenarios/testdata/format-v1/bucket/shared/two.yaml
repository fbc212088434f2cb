---
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: first
exemptions: [autogke-disallow-privilege]
matchingCriteria:
  containers:
  - name: agent
    image: first
    securityContext: {privileged: true}
---
apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: second
exemptions: [autogke-disallow-privilege]
matchingCriteria:
  containers:
  - name: agent
    image: second
    securityContext: {privileged: true}
