package main

import (
	"fmt"
	"strings"
)

// The sizes of a typical file and of the largest that vendors publish.
const (
	typical = 2400
	large   = 20000
)

// allowlistFile returns a file of about that size, shaped like a vendor's.
func allowlistFile(name, image string, size int) string {
	var containers strings.Builder
	for i := range size / typical {
		fmt.Fprintf(&containers, `  - name: agent-%d
    image: ^(eu\.|us\.)?registry\.example/%s(:[0-9]+\.[0-9]+\.[0-9]+)?$
    command:
    - /usr/local/bin/agent-%[1]d
    args:
    - --endpoint=unix:///var/run/agent/agent.sock
    - ^--log-level=(debug|info|warn)$
    securityContext:
      privileged: true # It mounts file systems for other pods.
      capabilities:
        add:
        - SYS_ADMIN
    env:
    - name: ^AGENT_[A-Z_]+$
`, i, image)
		for j := range 12 {
			fmt.Fprintf(&containers, "    - name: SETTING_NUMBER_%d\n", j)
		}
		containers.WriteString("    volumeMounts:\n")
		for j := range 6 {
			fmt.Fprintf(&containers, "    # The agent reads this directory of the node.\n    - name: host-%d\n      mountPath: /host/var/lib/agent/%[1]d\n      readOnly: true\n", j)
		}
	}
	file := fmt.Sprintf(`apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: %s
  annotations:
    autopilot.gke.io/no-connect: "true"
exemptions:
- autogke-disallow-privilege
- autogke-no-write-mode-hostpath
- autogke-default-linux-capabilities
matchingCriteria:
  containers:
%s  volumes:
`, name, containers.String())
	for i := 0; len(file) < size; i++ {
		file += fmt.Sprintf("  - name: host-%d\n    hostPath:\n      path: /var/lib/agent/%[1]d\n", i)
	}
	return file
}

// source is one synchronizer's worth of files.
type source struct {
	name, dir   string
	files, size int
	// exact lists each file in place of a wildcard.
	exact bool
}

func (s source) allowlist(i int) string { return fmt.Sprintf("%s-%d", s.dir, i) }

func (s source) file(i int) string { return fmt.Sprintf("%s/%d.yaml", s.dir, i) }

func (s source) paths() []string {
	if !s.exact {
		return []string{s.dir + "/*"}
	}
	paths := make([]string, s.files)
	for i := range paths {
		paths[i] = s.file(i)
	}
	return paths
}

// load describes the sources of a case.
type load struct {
	sources, files, size int
	exact, shared        bool
}

// upload fills the bucket with new files.
func (b *bench) upload(l load) []source {
	sources := make([]source, l.sources)
	for i := range sources {
		name := b.uniqueName()
		sources[i] = source{name: name, dir: name, files: l.files, size: l.size, exact: l.exact}
		if l.shared && i > 0 {
			sources[i].dir = sources[0].dir
			continue
		}
		for j := range l.files {
			b.put(sources[i], j, sources[i].allowlist(j))
		}
	}
	return sources
}

func (b *bench) put(s source, i int, image string) {
	b.uploaded[s.file(i)] = allowlistFile(s.allowlist(i), image, s.size)
	b.storage.Put(s.file(i), b.uploaded[s.file(i)])
}

// remove deletes the files, since the fake lists more slowly as it fills.
func (b *bench) remove(sources []source) {
	for _, s := range sources {
		for i := range s.files {
			b.storage.Delete(s.file(i))
			delete(b.uploaded, s.file(i))
		}
	}
}
