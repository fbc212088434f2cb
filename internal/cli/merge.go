package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/document"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// merge prints a file whose allowlists have been widened for the applicants. Those that are like none of them get a new one.
func (a *app) merge(o generateOptions, applicants []*applicant) error {
	data, err := a.read(o.merge, allowlist.MaxFileBytes)
	if err != nil {
		return err
	}
	file, err := allowlist.Parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", o.merge, err)
	}
	merged, strangers, err := widenAll(file.Allowlists, applicants, o.GenerateOptions)
	if err != nil {
		// Half a merge must not be taken for the new file.
		return no{err}
	}
	taken := map[string]bool{}
	for _, list := range merged {
		taken[list.Name] = true
	}
	added, err := narrowest(strangers, o.GenerateOptions, taken)
	if err != nil {
		return no{err}
	}
	merged = append(merged, added...)

	text, err := document.Text(data)
	if err != nil {
		return err
	}
	if document.IsJSON(text) || a.output == "json" {
		a.output = "json"
		return a.printAllowlists(merged)
	}
	if text, err = rewrite(text, file, merged); err != nil {
		return fmt.Errorf("%s: %w", o.merge, err)
	}
	return a.printFile(text)
}

// widenAll returns the lists, widened for the applicants that they do not admit, and the applicants that are like none of them.
func widenAll(lists []*v1.WorkloadAllowlist, applicants []*applicant, options policy.GenerateOptions) (merged []*v1.WorkloadAllowlist, strangers []*applicant, err error) {
	compiled, err := parallel.Map(lists, policy.Compile)
	if err != nil {
		return nil, nil, err
	}
	merged = slices.Clone(lists)
	set, now := policy.NewSet(slices.Clone(compiled), policy.Cluster{}), time.Now()
	for _, w := range applicants {
		ns := w.namespace
		if ns.Name == "" && len(compiled) > 0 {
			ns.Name = compiled[0].SomeNamespace()
		}
		if w.pods = slices.DeleteFunc(w.pods, func(pod *policy.Pod) bool { return len(set.Needed(pod, ns, now)) > 0 }); len(w.pods) == 0 {
			continue
		}
		for i, pod := range w.pods {
			w.pods[i] = set.WithoutSidecars(pod, ns, now)
		}
		if i, found := w.choose(compiled); !found {
			strangers = append(strangers, w)
		} else if merged[i], err = w.widen(merged[i], w.pods, options); err != nil {
			return nil, nil, err
		}
	}
	return merged, strangers, nil
}

// choose returns the place of the allowlist to widen: the one of the applicant's name, or else the nearest that resembles it.
func (w *applicant) choose(lists []*policy.Allowlist) (best int, found bool) {
	if i := slices.IndexFunc(lists, func(list *policy.Allowlist) bool { return list.Name == w.name && !list.Injected() }); i >= 0 {
		return i, true
	}
	fewest := 0
	for i, list := range lists {
		if list.Injected() || !list.Resembles(w.pods[0]) {
			continue
		}
		if differences := len(w.verdict(list, w.pods[0]).Differences); !found || differences < fewest {
			best, found, fewest = i, true, differences
		}
	}
	return best, found
}

// rewrite returns a file's text with merged in place of its allowlists, and checks that it says just that.
func rewrite(text []byte, file allowlist.File, merged []*v1.WorkloadAllowlist) ([]byte, error) {
	same := func(a, b *v1.WorkloadAllowlist) bool { return allowlist.Digest(a) == allowlist.Digest(b) }
	if slices.EqualFunc(file.Allowlists, merged, same) {
		return text, nil
	}
	// This bounds what aliases expand to, also in fields that an allowlist ignores.
	if _, err := document.Manifests(text); err != nil {
		return nil, err
	}
	for _, node := range file.Documents {
		document.ExpandAliases(node)
	}
	for i, list := range merged {
		after, err := document.NodeOf(list)
		if err != nil {
			return nil, err
		}
		if i >= len(file.Allowlists) {
			file.Documents = append(file.Documents, after)
			continue
		}
		before, err := document.NodeOf(file.Allowlists[i])
		if err != nil {
			return nil, err
		}
		document.Edit(file.Nodes[i], before, after)
	}
	text, err := document.Rewrite(text, file.Documents)
	if err != nil {
		return nil, err
	}
	if again, err := allowlist.Decode(text); err != nil || !slices.EqualFunc(again, merged, same) {
		return nil, errors.Join(errors.New("it cannot be widened as it is written; -o json gives the result without its comments"), err)
	}
	return text, nil
}
