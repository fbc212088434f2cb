rule_files:
- ../../charts/allowlistsync/files/alerts.yaml

tests:
- name: all is well
  interval: 1m
  input_series:
  - {series: 'allowlistsync_synchronizer_ready{synchronizer="s"}', values: 1x20 0x5 1x60}
  - {series: 'allowlistsync_synchronizer_last_success_timestamp_seconds{synchronizer="s"}', values: 0+60x90}
  - {series: 'allowlistsync_bucket_requests_total{result="ok"}', values: 0+10x90}
  - {series: 'allowlistsync_bucket_requests_total{result="not_found"}', values: 0+10x90}
  - {series: allowlistsync_drift_repairs_total, values: 0x90}
  - {series: 'allowlistsync_synchronizer_removal_deadline_timestamp_seconds{synchronizer="s"}', values: _x10 630 stale}
  - {series: 'allowlistsync_pod_objections_total{namespace="once",decision="refused"}', values: 1x10 4x80}
  - {series: 'allowlistsync_pod_objections_total{namespace="trying",decision="warned"}', values: 0+1x90}
  - {series: 'allowlistsync_index_refused{bucket="gs://b"}', values: 0x20 1x2 0x70}
  - {series: 'allowlistsync_allowlist_expiry_timestamp_seconds{allowlist="a"}', values: 1300000x90}
  - {series: allowlistsync_view_age_seconds, values: 0.5x20 40 0.5x70}
  - {series: 'leader_election_master_status{name="allowlistsync",pod="a"}', values: 1x90}
  - {series: 'leader_election_master_status{name="allowlistsync",pod="b"}', values: 0x90}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertstate="firing"}[80m])', eval_time: 80m, exp_samples: []}

- name: all is wrong
  interval: 1m
  input_series:
  - {series: 'allowlistsync_synchronizer_ready{synchronizer="s"}', values: 0x90}
  - {series: 'allowlistsync_synchronizer_last_success_timestamp_seconds{synchronizer="s"}', values: 0x90}
  - {series: 'allowlistsync_bucket_requests_total{result="ok"}', values: 0+10x90}
  - {series: 'allowlistsync_bucket_requests_total{result="denied"}', values: 0+10x90}
  - {series: allowlistsync_drift_repairs_total, values: 0x75 1x15}
  - {series: 'allowlistsync_synchronizer_removal_deadline_timestamp_seconds{synchronizer="s"}', values: 4500x90}
  - {series: 'allowlistsync_pod_objections_total{namespace="stuck",decision="refused"}', values: 1x16 2x16 3x16 4x16 5x16 6x16}
  - {series: 'allowlistsync_index_refused{bucket="gs://b"}', values: 1x90}
  - {series: 'allowlistsync_allowlist_expiry_timestamp_seconds{allowlist="a"}', values: 1200000x90}
  - {series: allowlistsync_view_age_seconds, values: 0+60x90}
  - {series: 'leader_election_master_status{name="allowlistsync"}', values: 0x90}
  promql_expr_test:
  - expr: count by (alertname, synchronizer) (ALERTS{alertstate="firing"})
    eval_time: 80m
    exp_samples:
    - {labels: '{alertname="AllowlistSynchronizerNotReady",synchronizer="s"}', value: 1}
    - {labels: '{alertname="AllowlistSynchronizerOutOfDate",synchronizer="s"}', value: 1}
    - {labels: '{alertname="AllowlistBucketErrors"}', value: 1}
    - {labels: '{alertname="AllowlistIndexRefused"}', value: 1}
    - {labels: '{alertname="AllowlistRemovalOverdue",synchronizer="s"}', value: 1}
    - {labels: '{alertname="AllowlistPodsRefused"}', value: 1}
    - {labels: '{alertname="AllowlistTamperedWith"}', value: 1}
    - {labels: '{alertname="AllowlistSyncHasNoLeader"}', value: 1}
    - {labels: '{alertname="AllowlistExpiresSoon"}', value: 1}
    - {labels: '{alertname="AllowlistViewIsStale"}', value: 1}
