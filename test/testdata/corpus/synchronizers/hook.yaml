apiVersion: auto.gke.io/v1
kind: AllowlistSynchronizer
metadata:
  name: example-csi-synchronizer-with-a-name-too-long-for-a-label
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
spec:
  allowlistPaths:
  - Example/csi/example-csi-v1.1.0.yaml
