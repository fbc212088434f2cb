package admission

import (
	"k8s.io/utils/ptr"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// nameLength and reasonLength bound a log line.
const nameLength, reasonLength = 320, 2048

// report shows a finding to those who never see the response: a controller gets it, and drops its warnings.
func (rv *reviewer) report(r *request, kind requestKind, decided decision, found finding, err error) {
	countDecision(r.Namespace, kind, decided, found)
	if decided == allowed || decided == allowlisted {
		return
	}
	dryRun := ptr.Deref(r.DryRun, false)
	values := []any{"kind", r.Kind.Kind, "namespace", r.Namespace, "name", r.Name, "user", r.UserInfo.Username, "dryRun", dryRun}
	if found.owner != nil {
		values = append(values, "owner", text.Clip(found.owner.Kind+"/"+found.owner.Name, nameLength))
	}
	if err != nil {
		rv.log.Error(err, "Cannot review the request", values...)
		return
	}
	reason := text.OneLine(found.objections)
	message, eventReason := "Warned", "PodWouldBeRefused"
	if decided == refused {
		message, eventReason = "Refused", "PodRefused"
	}
	rv.log.Info(message, append(values, "reason", text.Clip(reason, reasonLength))...)
	if found.owner != nil && !dryRun {
		rv.recorder.record(r.Namespace, *found.owner, eventReason, reason)
	}
}
