// Package forms holds one allowlist saved in the many ways that people save
// files, and files that are bad in many ways. The decoder's tests and the
// scenarios both run them.
package forms

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Clean is the allowlist that every Good file defines.
const Clean = `apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: agent
  labels:
    team: core
  annotations:
    note: café
exemptions:
- autogke-no-write-mode-hostpath
matchingCriteria:
  containers:
  - name: one
    image: registry.example/agent
    args: ["8080"]
    volumeMounts:
    - name: conf
      mountPath: /conf
      readOnly: true
  - name: two
    image: registry.example/agent
  volumes:
  - name: conf
    configMap:
      defaultMode: 420
`

const asJSON = `{
	"apiVersion": "auto.gke.io\/v1", "kind": "WorkloadAllowlist",
	"metadata": {"name": "agent", "labels": {"team": "core"}, "annotations": {"note": "caf\u00e9"}},
	"exemptions": ["autogke-no-write-mode-hostpath"],
	"matchingCriteria": {
		"containers": [
			{"name": "one", "image": "registry.example/agent", "args": ["8080"],
			 "volumeMounts": [{"name": "conf", "mountPath": "/conf", "readOnly": true}]},
			{"name":"two","image":"registry.example/agent"}
		],
		"volumes": [{"name": "conf", "configMap": {"defaultMode": 420}}]
	}
}`

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(Clean) }

func utf16(order unicode.Endianness, s string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
	return encoded
}

func listOf(kind, item string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  resourceVersion: \"\"\nitems:\n- " + strings.ReplaceAll(item, "\n", "\n  ")
}

// Good maps a description to a file that means the same as Clean.
func Good() map[string]string {
	return map[string]string{
		"clean":             Clean,
		"CRLF":              edit("\n", "\r\n"),
		"byte-order mark":   "\ufeff" + Clean,
		"PowerShell UTF-16": utf16(unicode.LittleEndian, edit("\n", "\r\n")),
		"big-endian UTF-16": utf16(unicode.BigEndian, Clean),
		"no final newline":  strings.TrimSpace(Clean),
		"comments":          "# Reviewed.\n" + edit("exemptions:", "exemptions: # why"),
		"separators":        "---\n" + Clean + "---\n",
		"empty documents":   "---\n# Source: chart\n---\n" + Clean + "...\n---\n\n",
		"JSON":              asJSON,
		"JSON in UTF-16":    utf16(unicode.LittleEndian, asJSON),
		"JSON with a mark":  "\ufeff" + asJSON,
		"tracking labels": edit("  labels:\n", `  labels:
    app.kubernetes.io/instance: agent
    argocd.argoproj.io/instance: agent
    kustomize.toolkit.fluxcd.io/name: agent
    kustomize.toolkit.fluxcd.io/namespace: flux-system
    helm.toolkit.fluxcd.io/name: agent
    applyset.kubernetes.io/part-of: applyset-1
`),
		"List":               listOf("List", Clean),
		"typed list":         listOf("WorkloadAllowlistList", Clean),
		"YAML 1.1 scalars":   edit("readOnly: true", "readOnly: yes", "420", "0644"),
		"unquoted number":    edit(`["8080"]`, "[8080]"),
		"null list":          Clean + "  initContainers:\n",
		"anchor":             edit("one\n    image: ", "one\n    image: &image ", "two\n    image: registry.example/agent", "two\n    image: *image"),
		"merge and override": edit("- name: two\n    image: registry.example/agent", "- <<: {name: other, image: registry.example/agent}\n    name: two"),
		"kubectl get": edit("  labels:\n", `  namespace: default
  uid: 0f0e8d2c-1111-2222-3333-444455556666
  resourceVersion: "42"
  generation: 3
  creationTimestamp: "2026-01-01T00:00:00Z"
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: v1, kind: Node, name: n, uid: "1"}]
  managedFields: [{manager: kubectl}]
  labels:
    auto.gke.io/managed-by-synchronizer-other: "true"
`, "  annotations:\n", `  annotations:
    allowlistsync.io/source: gs://elsewhere/x.yaml
    allowlistsync.io/digest: sha256:00
    kubectl.kubernetes.io/last-applied-configuration: "{}"
`),
	}
}

// Withdrawn maps a description to a valid file that defines nothing.
func Withdrawn() map[string]string {
	return map[string]string{
		"commented out":      "# " + strings.ReplaceAll(Clean, "\n", "\n# "),
		"comments in UTF-16": utf16(unicode.LittleEndian, "# Withdrawn.\r\n"),
		"markers":            "---\n# Source: chart\n---\n...\n",
		"empty List":         "apiVersion: v1\nkind: List\nitems: []\n",
		"items commented":    "apiVersion: v1\nkind: List\nitems:\n# - kind: WorkloadAllowlist\n",
		"empty List in JSON": `{"apiVersion": "v1", "kind": "List", "items": []}`,
	}
}

// Fault is a bad file, and text that its error must hold.
type Fault struct{ File, Error string }

// Bad maps a description to a Fault.
func Bad() map[string]Fault {
	return map[string]Fault{
		"typo":             {edit("readOnly", "readonly"), "document 1: line 19: matchingCriteria.containers[0].volumeMounts[0].readonly: unknown field; did you mean readOnly?"},
		"metadata typo":    {edit("annotations", "anotations"), "metadata.anotations: unknown field"},
		"repeated field":   {Clean + "exemptions: []\n", "line 26: exemptions: repeated field"},
		"repeated in JSON": {strings.Replace(asJSON, `"readOnly": true`, `"readOnly": true, "readOnly": false`, 1), "readOnly: repeated field"},
		"other kind":       {"apiVersion: v1\nkind: Secret\nmetadata: {name: x}\n", `kind is "Secret"`},
		"other version":    {edit("gke.io/v1", "gke.io/v2"), `apiVersion is "auto.gke.io/v2"`},
		"second document":  {Clean + "---\nkind: ClusterRoleBinding\n", `document 2: line 27: kind is "ClusterRoleBinding"`},
		"item of a List":   {listOf("List", "kind: Pod"), `item 1: line 6: kind is "Pod"`},
		"name twice":       {Clean + "---\n" + Clean, `defines "agent" twice`},
		"no name":          {edit("  name: agent\n", ""), "metadata.name: required"},
		"bad name":         {edit("name: agent", "name: Agent_1"), "metadata.name"},
		"bad label":        {edit("core", "two words"), "metadata.labels"},
		"no criteria":      {strings.Split(Clean, "matchingCriteria")[0], "matchingCriteria: required"},
		"no mount path":    {edit("      mountPath: /conf\n", ""), "volumeMounts[0].mountPath: required"},
		"quoted boolean":   {edit("readOnly: true", `readOnly: "true"`), "readOnly: must be true or false"},
		"empty boolean":    {edit("readOnly: true", "readOnly:"), "readOnly: must be true or false"},
		"text for a list":  {edit(`["8080"]`, "--port"), "args: must be a list"},
		"number too large": {edit("420", "99999999999"), "defaultMode: must be a 32-bit"},
		"bad pattern":      {edit(`"8080"`, `"^(80$"`), "containers[0].args[0]: the pattern does not compile"},
		"misspelt scope":   {annotated("allowlistsync.io/namespace: a"), `"allowlistsync.io/namespace" is unknown`},
		"scope in caps":    {annotated("AllowlistSync.io/namespaces: a"), `"AllowlistSync.io/namespaces" is unknown`},
		"scope as a label": {edit("  labels:\n", "  labels:\n    allowlistsync.io/namespaces: a\n"), "cannot be a label"},
		"empty scope":      {annotated("allowlistsync.io/service-accounts:"), "service-accounts: it is empty"},
		"scope of a glob":  {annotated(`allowlistsync.io/namespaces: "a,*-prod"`), `"*-prod" is no name`},
		"scope of spaces":  {annotated("allowlistsync.io/namespaces: a b"), `"a b" is no name`},
		"expiry, no zone":  {annotated("allowlistsync.io/expires: 2030-01-01T10:00:00"), "expires: write a date"},
		"expiry of zero":   {annotated("allowlistsync.io/expires: 0001-01-01"), "expires: write a date"},
		"exemption typo":   {annotated("allowlistsync.io/exemptions: probe-hosts"), `"probe-hosts" is not one of`},
		"injected, vague":  {annotated("allowlistsync.io/injected: yes"), `injected: write "true" or "false"`},
		"empty":            {"", "the file is empty"},
		"only white space": {"\ufeff \r\n", "the file is empty"},
		"null from jq":     {"null\n", "the file is empty"},
		"List cut short":   {"apiVersion: v1\nkind: List\n", "items: required field is missing"},
		"typo in JSON":     {strings.Replace(asJSON, "readOnly", "readonly", 1), "line 8: matchingCriteria.containers[0].volumeMounts[0].readonly: unknown field"},
		"JSON cut short":   {strings.TrimSuffix(asJSON, "}"), "not valid YAML or JSON"},
		"tab indentation":  {edit("  name: agent", "\tname: agent"), "line 4: not valid YAML"},
		"Markdown fence":   {"```yaml\n" + Clean + "```\n", "at \"```yaml\""},
		"plain text":       {"hello", "must be a mapping"},
		"binary":           {"\x00\x01\x02\xff", "not valid YAML"},
		"terminal escape":  {Clean + "\"\\e[2J\\nx\": 1\n", "unknown field"},
		"too large":        {Clean + "#" + strings.Repeat("x", 256<<10), "limit of 256 KiB"},
		"deep nesting":     {strings.Repeat("[", 100000), "depth"},
		"merge cycle":      {"&a {<<: *a}", "limit of 32"},
		"alias expansion":  {edit(`["8080"]`, "[&a "+strings.Repeat("x", 100000)+strings.Repeat(",*a", 30000)+"]"), "aliases expand the file past the limit"},
		"nested aliases":   {laughs(), "aliases expand the file past the limit"},
		"merging classes":  {edit(`"8080"`, `'^[`+strings.Repeat(`\pL`, 80000)+`]$'`), "patterns compile to more than the limit"},
		"folded ranges":    {edit(`"8080"`, `'^(?i)[`+strings.Repeat(`B-\x{1E942}`, 20000)+`]$'`), "patterns compile to more than the limit"},
		"pattern size":     {edit(`"8080"`, strings.Repeat(`"^x{1000}$",`, 300)), "patterns compile to more than the limit"},
	}
}

func annotated(line string) string { return edit("  annotations:\n", "  annotations:\n    "+line+"\n") }

// laughs merges each mapping nine times into the next.
func laughs() string {
	file := "m0: &m0 {a: b}\n"
	for i := 1; i < 30; i++ {
		file += fmt.Sprintf("m%d: &m%d {<<: [%s]}\n", i, i, strings.Repeat(fmt.Sprintf("*m%d,", i-1), 9))
	}
	return file + "<<: *m29\n"
}
