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
	merged := slices.Clone(file.Allowlists)
	var strangers []*applicant
	for _, w := range applicants {
		i, err := w.choose(merged)
		switch {
		case err != nil:
			return err
		case i == admittedAlready:
		case i == likeNone:
			strangers = append(strangers, w)
		default:
			// Half a merge must not be taken for the new file.
			if merged[i], err = w.widen(merged[i], w.pods, o.GenerateOptions); err != nil {
				return no{err}
			}
		}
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

const admittedAlready, likeNone = -2, -1

// choose returns the place of the allowlist to widen: the one of the applicant's name, or else the nearest that has one of its containers.
func (w *applicant) choose(lists []*v1.WorkloadAllowlist) (int, error) {
	compiled, err := parallel.Map(lists, policy.Compile)
	if err != nil {
		return 0, err
	}
	ns := w.namespace
	if ns.Name == "" && len(compiled) > 0 {
		ns.Name = compiled[0].SomeNamespace()
	}
	set := policy.NewSet(slices.Clone(compiled), policy.Cluster{})
	if !slices.ContainsFunc(w.pods, func(pod *policy.Pod) bool { return !set.Decide(pod, ns, time.Now()).Admitted }) {
		return admittedAlready, nil
	}
	if i := slices.IndexFunc(compiled, func(list *policy.Allowlist) bool { return list.Name == w.name && !list.Injected() }); i >= 0 {
		return i, nil
	}
	best, fewest := likeNone, 0
	for i, list := range compiled {
		if list.Injected() || !list.Resembles(w.pods[0]) {
			continue
		}
		if differences := len(w.verdict(list, w.pods[0]).Differences); best == likeNone || differences < fewest {
			best, fewest = i, differences
		}
	}
	return best, nil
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
