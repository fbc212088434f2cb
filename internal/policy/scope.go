package policy

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// Namespace is where a pod is judged.
type Namespace struct {
	Name string
	// Enforced is set if pods are refused there. It has no bearing on a verdict.
	Enforced bool
	Level    Level
	// Grants is the allowlists that apply here unless they have a scope of their own.
	Grants allowlist.Names
}

// ReadNamespace takes a mode or a level that it does not know for the strictest, and a malformed grant for none.
func ReadNamespace(object metav1.Object) Namespace {
	ns := Namespace{Name: object.GetName(), Level: Baseline}
	ns.Grants, _ = allowlist.ParseNames(object.GetAnnotations()[v1.GrantsAnnotation])
	mode, hasMode := object.GetLabels()[v1.ModeLabel]
	ns.Enforced = hasMode && mode != "warn" && mode != "off"
	if label, set := object.GetLabels()[v1.LevelLabel]; set {
		ns.Level = Level(label)
		if !slices.Contains(Levels, ns.Level) {
			ns.Level = Restricted
		}
	}
	return ns
}

// situation is all that an allowlist's scope is compared with.
type situation struct {
	namespace      Namespace
	serviceAccount string
	now            time.Time
}

// AppliesIn goes by the allowlist's own scope or, if it has none, by the namespace's grants.
func (a *Allowlist) AppliesIn(ns Namespace) bool {
	if a.extensions.Namespaces != nil {
		return a.extensions.Namespaces.Match(ns.Name)
	}
	return ns.Grants.Match(a.Name)
}

func (a *Allowlist) appliesTo(serviceAccount string) bool {
	return a.extensions.ServiceAccounts == nil || a.extensions.ServiceAccounts.Match(serviceAccount)
}

func (a *Allowlist) expired(now time.Time) bool {
	return !a.extensions.Expires.IsZero() && !now.Before(a.extensions.Expires)
}

// Unusable says why the allowlist admits nothing in any namespace, or nothing if it may.
func (a *Allowlist) Unusable(cluster *version.Version, now time.Time) string {
	switch {
	case a.expired(now):
		return "it expired at " + a.extensions.Expires.Format(time.RFC3339)
	case !a.fitsVersion(cluster):
		return fmt.Sprintf("its minGKEVersion is %s, and the cluster has %s", quote(a.MinGKEVersion), cluster)
	}
	return ""
}

func (a *Allowlist) inScope(s situation) bool {
	return a.AppliesIn(s.namespace) && a.appliesTo(s.serviceAccount) && !a.expired(s.now)
}

// whyOutOfScope gives each reason with its remedy. It does not tell where else the allowlist applies.
func (a *Allowlist) whyOutOfScope(s situation) (reasons []string) {
	would := "the allowlist " + a.Name + " would match, but "
	if a.expired(s.now) {
		reasons = append(reasons, would+"it expired at "+a.extensions.Expires.Format(time.RFC3339))
	}
	switch {
	case a.AppliesIn(s.namespace):
	case a.extensions.Namespaces != nil:
		reasons = append(reasons, fmt.Sprintf("%sits file limits it to other namespaces; add %s to %s there", would, quote(s.namespace.Name), v1.NamespacesAnnotation))
	default:
		reasons = append(reasons, would+"this namespace has not been granted it; an administrator can run: "+GrantCommand(s.namespace.Name, append(slices.Clip(s.namespace.Grants), a.Name)))
	}
	if !a.appliesTo(s.serviceAccount) {
		reasons = append(reasons, fmt.Sprintf("%sits file limits it to other service accounts; add %s to %s there", would, quote(s.serviceAccount), v1.ServiceAccountsAnnotation))
	}
	return reasons
}

// GrantCommand replaces a namespace's grants. Names hold nothing that could end the quotes.
func GrantCommand(namespace string, grants allowlist.Names) string {
	if len(grants) == 0 {
		return fmt.Sprintf("kubectl annotate namespace %s %s-", text.Printable(namespace), v1.GrantsAnnotation)
	}
	return fmt.Sprintf("kubectl annotate namespace %s --overwrite '%s=%s'", text.Printable(namespace), v1.GrantsAnnotation, grants)
}
