# Has Flux apply an agent only once its synchronizers are Ready. Set the source and the two paths.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: allowlists
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./allowlists
  interval: 10m
  retryInterval: 30s
  prune: true
  wait: true
  # On GKE a change can wait ten minutes for Google's poll.
  timeout: 15m
  # Google's controller sets no status.observedGeneration, so Flux would take a synchronizer for ready too early.
  healthCheckExprs:
  - apiVersion: auto.gke.io/v1
    kind: AllowlistSynchronizer
    current: >-
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' &&
        (has(c.observedGeneration) ? c.observedGeneration : 1) == metadata.generation)
    failed: >-
      status.conditions.exists(c, c.type == 'Stalled' && c.status == 'True' && c.observedGeneration == metadata.generation)
    inProgress: "!has(status.conditions)"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: agent
  namespace: flux-system
spec:
  dependsOn:
  - name: allowlists
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./agent
  interval: 10m
  # With allowlistsync.io/workloads=refuse, the first try may come a moment before the allowlist.
  retryInterval: 30s
  prune: true
