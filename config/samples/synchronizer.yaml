apiVersion: auto.gke.io/v1
kind: AllowlistSynchronizer
metadata:
  name: example
spec:
  allowlistPaths:
  - example/*
