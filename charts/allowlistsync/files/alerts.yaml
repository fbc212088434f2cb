groups:
- name: allowlistsync
  rules:
  - alert: AllowlistSynchronizerNotReady
    expr: max by (synchronizer) (allowlistsync_synchronizer_ready) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: "{{ $labels.synchronizer }} is not Ready. Run: kubectl allowlist status {{ $labels.synchronizer }}"
  - alert: AllowlistSynchronizerOutOfDate
    expr: time() - max by (synchronizer) (allowlistsync_synchronizer_last_success_timestamp_seconds) > 3600
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: "{{ $labels.synchronizer }} has not synced for an hour, so a revoked allowlist may still be in force."
  - alert: AllowlistBucketErrors
    expr: >-
      sum(rate(allowlistsync_bucket_requests_total{result!~"ok|not_found"}[10m]))
      / sum(rate(allowlistsync_bucket_requests_total[10m])) > 0.2
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: More than a fifth of the requests to the buckets fail.
  - alert: AllowlistIndexRefused
    expr: max by (bucket) (allowlistsync_index_refused) == 1
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: "{{ $labels.bucket }} has no valid signed index, so nothing is installed from it or revoked by it. Run: kubectl allowlist status"
  - alert: AllowlistRemovalOverdue
    expr: time() - min by (synchronizer) (allowlistsync_synchronizer_removal_deadline_timestamp_seconds) > 60
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: "A withdrawn allowlist is still in force past its deadline. Run: kubectl allowlist status {{ $labels.synchronizer }}"
  - alert: AllowlistPodsRefused
    # A controller retries at least every 17 minutes, so this window stays open for a workload and closes for a single try.
    expr: sum by (namespace) (increase(allowlistsync_pod_objections_total{decision="refused"}[20m])) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: "Pods keep being refused in {{ $labels.namespace }}. Run: kubectl allowlist audit -n {{ $labels.namespace }}"
  - alert: AllowlistTamperedWith
    expr: sum(increase(allowlistsync_drift_repairs_total[15m])) > 0
    labels:
      severity: warning
    annotations:
      summary: Somebody changed or deleted an installed allowlist. It was restored; the audit log says who.
  - alert: AllowlistSyncHasNoLeader
    expr: absent(leader_election_master_status{name="allowlistsync"} == 1)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No replica of allowlistsync is leading, so nothing is synced and statuses are not kept true.
  - alert: AllowlistExpiresSoon
    expr: max by (allowlist) (allowlistsync_allowlist_expiry_timestamp_seconds) - time() < 14 * 86400
    labels:
      severity: warning
    annotations:
      summary: "{{ $labels.allowlist }} expires within two weeks, or has expired. Its pods cannot start after that. Renew or remove its file."
  - alert: AllowlistViewIsStale
    expr: allowlistsync_view_age_seconds > 10
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: A replica cannot confirm its allowlists with the API server, so it admits no pod that needs one.
