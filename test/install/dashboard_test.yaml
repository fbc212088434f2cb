# TestDashboardQueries writes panels.yaml.
rule_files: [panels.yaml]

tests:
- interval: 1m
  input_series:
  - {series: 'allowlistsync_pod_objections_total{namespace="a",decision="refused",instance="one"}', values: 0+60x20}
  - {series: 'allowlistsync_pod_objections_total{namespace="a",decision="refused",instance="two"}', values: 0+120x20}
  - {series: 'allowlistsync_allowlist_expiry_timestamp_seconds{allowlist="a"}', values: 1000x20}
  - {series: 'allowlistsync_synchronizer_pending_removals{synchronizer="busy"}', values: 2x20}
  - {series: 'allowlistsync_synchronizer_pending_removals{synchronizer="idle"}', values: 0x20}
  - {series: 'allowlistsync_view_age_seconds{instance="one"}', values: 40x20}
  - {series: 'allowlistsync_index_issued_timestamp_seconds{bucket="gs://b"}', values: 100x20}
  - {series: 'allowlistsync_index_refused{bucket="gs://b"}', values: 1x20}
  promql_expr_test:
  - expr: round(panel)
    eval_time: 10m
    exp_samples:
    - {labels: '{title="Pods refused or warned of",namespace="a",decision="refused"}', value: 3}
    - {labels: '{title="Time until a grant expires",allowlist="a"}', value: 400}
    - {labels: '{title="Pending removals",synchronizer="busy"}', value: 2}
    - {labels: "{title=\"Age of each replica's view\",instance=\"one\"}", value: 40}
    - {labels: '{title="Age of the signed index",bucket="gs://b"}', value: 500}
    - {labels: '{title="Index missing or refused",bucket="gs://b"}', value: 1}
