package inventory

import (
	"regexp"
	"strings"
)

// index has the objects that may own others, or be named by a Rollout.
type index map[ID]*Object

// scheduledJob is the end of the name that a CronJob gives its Jobs: the time, in minutes.
var scheduledJob = regexp.MustCompile(`-\d{8,}$`)

// maxOwners ends a chain of owners that leads back to itself.
const maxOwners = 8

// rootOf follows an object's controllers as far as they are known. Past that, it goes by how Kubernetes names what it makes.
func (known index) rootOf(o *Object) ID {
	for i := 0; i < maxOwners && known[o.controller] != nil; i++ {
		o = known[o.controller]
	}
	owner := o.controller
	switch {
	case owner == ID{}:
		return o.ID
	case owner.Kind == "Node":
		// A static pod has a mirror for each node.
		return ID{"Pod", o.Namespace, strings.TrimSuffix(o.Name, "-"+owner.Name)}
	case owner.Kind == "ReplicaSet" && strings.HasSuffix(owner.Name, "-"+o.rolloutHash):
		return ID{"Rollout", o.Namespace, strings.TrimSuffix(owner.Name, "-"+o.rolloutHash)}
	case owner.Kind == "ReplicaSet" && strings.HasSuffix(owner.Name, "-"+o.deploymentHash):
		return ID{"Deployment", o.Namespace, strings.TrimSuffix(owner.Name, "-"+o.deploymentHash)}
	case owner.Kind == "Job" && scheduledJob.MatchString(owner.Name):
		return ID{"CronJob", o.Namespace, scheduledJob.ReplaceAllString(owner.Name, "")}
	case o.Kind == "Pod" || o.Kind == "ReplicaSet" || o.Kind == "Job":
		return owner
	}
	// An operator may own several workloads, which have nothing else in common.
	return o.ID
}

// resolve gives a Rollout with a workloadRef the template that it names. It returns that name, and whether it is known.
func (known index) resolve(o *Object) (target ID, found bool) {
	target = ID{o.RefKind, o.Namespace, o.RefName}
	if o.Template == nil && known[target] != nil {
		o.Template = known[target].Template
	}
	return target, o.Template != nil
}
