apiVersion: auto.gke.io/v1
kind: AllowlistSynchronizer
metadata:
  name: example-probe
spec:
  projectNumber: 123456789012
  bucketName: example-allowlists
  allowlistPaths:
  - Example/probe/*
