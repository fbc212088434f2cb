package admission

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list

const (
	// surveyTime bounds the look at a namespace's pods, which holds up whoever is labelling it.
	surveyTime = 3 * time.Second
	// surveyPage bounds the memory that it takes.
	surveyPage = 100
	// mostWarnings keeps the answer within the 4 KiB at which the API server begins to cut warnings.
	mostWarnings = 12
)

// reviewNamespace warns of the running pods that would be refused once the namespace has changed.
func (rv *reviewer) reviewNamespace(ctx context.Context, r *request) (finding, error) {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(r.Object.Raw, &object); err != nil {
		return finding{}, err
	}
	if err := rv.checkIdentity(ctx, &object); err != nil {
		return finding{}, err
	}
	var found finding
	if _, err := allowlist.ParseNames(object.Annotations[v1.GrantsAnnotation]); err != nil {
		found.objections = append(found.objections, text.Printable(fmt.Sprintf("%s: an item grants nothing: %v", v1.GrantsAnnotation, err)))
	}
	allowlists, err := rv.source.Allowlists(ctx, time.Now())
	if err != nil {
		return finding{}, err
	}
	s := survey{allowlists: allowlists, namespace: policy.ReadNamespace(&object), groups: map[string]*refusedPods{}}
	err = rv.surveyPods(ctx, &s)
	found.objections = append(found.objections, s.warnings()...)
	if errors.Is(err, context.DeadlineExceeded) {
		found.objections, err = append(found.objections, "there was time to check only "+text.Count(s.checked, "pod")), nil
	}
	return found, err
}

// checkIdentity keeps a namespace's pods from whoever cannot read the namespace. Anybody can send a review to the port.
func (rv *reviewer) checkIdentity(ctx context.Context, claimed *metav1.PartialObjectMetadata) error {
	var live corev1.Namespace
	err := rv.api.Get(ctx, client.ObjectKey{Name: claimed.Name}, &live)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || live.UID != claimed.UID {
		return errors.New("there is no namespace with that name and UID")
	}
	return nil
}

func (rv *reviewer) surveyPods(ctx context.Context, s *survey) error {
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	for next := ""; ; {
		var page corev1.PodList
		if err := rv.api.List(ctx, &page, client.InNamespace(s.namespace.Name), client.Limit(surveyPage), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if err := rv.lanes.run(ctx, s.namespace.Name, func() error { s.check(&page.Items[i]); return nil }); err != nil {
				return err
			}
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

// survey collects the pods of one namespace that would be refused.
type survey struct {
	allowlists *policy.Set
	namespace  policy.Namespace
	checked    int
	// groups has the pods by their reason, so that replicas share a line.
	groups map[string]*refusedPods
}

type refusedPods struct {
	first string
	count int
}

func (s *survey) check(pod *corev1.Pod) {
	s.checked++
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return
	}
	verdict := s.allowlists.Decide(policy.NewDefaultedPod(pod), s.namespace, time.Now())
	if verdict.Admitted {
		return
	}
	reason := summarise(verdict)
	if s.groups[reason] == nil {
		s.groups[reason] = &refusedPods{first: pod.Name}
	}
	s.groups[reason].count++
}

func summarise(verdict policy.Verdict) string {
	if len(verdict.OutOfScope) > 0 {
		return verdict.OutOfScope[0]
	}
	var constraints []string
	for _, v := range verdict.Violations {
		constraints = append(constraints, v.Constraint)
	}
	return "violates " + strings.Join(slices.Compact(constraints), ", ")
}

func (s *survey) warnings() []string {
	var lines []string
	total := 0
	for reason, pods := range s.groups {
		who := pods.first
		if pods.count > 1 {
			who += " and " + text.Count(pods.count-1, "other pod")
		}
		lines, total = append(lines, who+": "+reason), total+pods.count
	}
	if total == 0 {
		return nil
	}
	slices.Sort(lines)
	if len(lines) > mostWarnings {
		lines = append(lines[:mostWarnings], fmt.Sprintf("and %d more reasons", len(lines)-mostWarnings))
	}
	headline := fmt.Sprintf("%s in the namespace %s would be refused if created again at the level %s:", text.Count(total, "running pod"), s.namespace.Name, s.namespace.Level)
	return append([]string{headline}, lines...)
}
