# An analysis that succeeds once a Rollout's gate is open, and fails if it is
# still closed after about ten minutes. It needs Argo Rollouts 1.8 or later, for
# failureLimit: -1 and consecutiveSuccessLimit.
apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata:
  name: allowlist-gate
spec:
  args:
  - name: namespace
  - name: rollout
  - name: gate
    value: http://allowlistsync.allowlistsync-system.svc:8082
  metrics:
  - name: gate
    interval: 1s
    count: 100
    # A closed gate is a failed measurement. Any number may fail; one success is enough.
    failureLimit: -1
    consecutiveSuccessLimit: 1
    # So may errors, while the operator restarts or is upgraded. They are retried every 10 s, and by default the fifth aborts the Rollout.
    consecutiveErrorLimit: 60
    successCondition: result == true
    provider:
      web:
        # A held request occupies one of the Rollouts controller's workers, so it is short.
        url: "{{args.gate}}/v1/gates/rollouts/{{args.namespace}}/{{args.rollout}}?wait=5s"
        timeoutSeconds: 10
        jsonPath: "{$.open}"
