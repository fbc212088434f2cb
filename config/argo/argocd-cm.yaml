# Makes Argo CD wait for a synchronizer before it goes on to the next wave or phase.
#   kubectl -n argocd patch configmap argocd-cm --patch-file config/argo/argocd-cm.yaml
data:
  resource.customizations.health.auto.gke.io_AllowlistSynchronizer: |
    local ready, stalled
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      -- A condition that names no generation can be trusted only if there has been just one.
      if (condition.observedGeneration or 1) == obj.metadata.generation then
        if condition.type == "Ready" then
          ready = condition
        elseif condition.type == "Stalled" and condition.status == "True" then
          stalled = condition
        end
      end
    end
    if stalled then
      return {status = "Degraded", message = stalled.message}
    elseif not ready then
      return {status = "Progressing", message = "Waiting for the current spec to be synced"}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    -- The controller keeps retrying, so a failure that may pass does not fail the sync.
    return {status = "Progressing", message = ready.message}
