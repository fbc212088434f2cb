apiVersion: v2
name: allowlistsync
description: Syncs WorkloadAllowlists from Cloud Storage or S3 into any cluster, enforces them, and gates deployments on them.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
