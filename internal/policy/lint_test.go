package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLint(t *testing.T) {
	container := func(fields string) string { return `matchingCriteria: {containers: [{name: c, ` + fields + `}]}` }
	const injected = `metadata: {annotations: {allowlistsync.io/injected: "true"}}, `
	digests := `containerImageDigests: [{containerName: c, imageDigests: [` + strings.Repeat("a", 64) + `]}], `
	for name, c := range map[string]struct{ file, warning string }{
		"exemptions that are known": {`exemptions: [autogke-no-host-port, autogke-pod-limit-constraints]`, ""},
		"one that is not":           {`exemptions: [autogke-typo]`, `"autogke-typo" is unknown`},
		"one in the wrong place":    {`exemptions: [probe-host]`, "it goes in the annotation"},
		"no version":                {`minGKEVersion: new`, "minGKEVersion"},
		"an expiry to come":         {`metadata: {annotations: {allowlistsync.io/expires: "2030-06-02"}}`, ""},
		"one that has passed":       {`metadata: {annotations: {allowlistsync.io/expires: "2030-06-01"}}`, "it has expired"},
		"a misspelt prefix":         {`metadata: {annotations: {allowlist-sync.io/namespaces: a}}`, "did you mean allowlistsync.io/namespaces?"},
		"sound patterns":            {container(`args: ["$(VAR)", "^--y=.*$", "ls *.sh", "^[a-z.-]{1,253}$"]`), ""},
		"one for everything":        {container(`image: "^.*$"`), "image: the pattern"},
		"any image of a registry":   {container(`image: "^docker.io/.*$"`), "leaves the repository open"},
		"any registry":              {container(`image: '^[^/]+/vendor/agent$'`), "leaves the repository open"},
		"a longer name":             {container(`image: '^r\.example/agent.*$'`), "leaves the repository open"},
		"in one alternative":        {container(`image: '^r\.example/(agent:1|tools/[a-z]+)$'`), "leaves the repository open"},
		"any tag":                   {container(`image: '^r\.example:5000/(agent|init)(:.*)?$'`), ""},
		"any region":                {container(`image: '^1\.ecr\.[a-z0-9-]+\.cloud\.example/agent:v[0-9.]+$'`), ""},
		"a bare dot in the host":    {container(`image: '^r.example/agent$'`), `write \. for a dot`},
		"a glob":                    {container(`image: "r.example/agent:*"`), `as a pattern it is "^r\.example/agent:.*$"`},
		"a glob of variables":       {container(`env: [{name: "APP_*"}]`), `"^APP_.*$"`},
		"a glob of values":          {container(`args: ["--port=*"]`), `"^--port=.*$"`},
		"digests and any tag":       {digests + container(`image: r.example/agent`), "pin nothing"},
		"digests and a tag pattern": {digests + container(`image: '^agent:.+$'`), "pin nothing"},
		"digests and one tag":       {digests + container(`image: "agent:1"`), ""},
		"digests alone":             {digests + container(`args: []`), ""},
		"one anchor":                {container(`args: ["^--x=.*"]`), `args[0]: "^--x=.*" is missing an anchor`},
		"none":                      {container(`env: [{name: "APP_.*"}]`), "env[0].name"},
		"a costly one":              {container(`args: ['^([a-z ]*\n?){1,1000}$']`), "is so costly"},
		"one in envFrom":            {container(`envFrom: [{secretRef: {name: "^s-.*"}}]`), "envFrom"},
		"one for a value":           {container(`env: [{name: A, value: "^a.*$"}]`), "the value is compared as it stands"},
		"a ConfigMap's name":        {`matchingCriteria: {volumes: [{name: v, configMap: {name: m}}]}`, "configMap.name is not compared"},
		"a disk's name":             {`matchingCriteria: {volumes: [{name: v, gcePersistentDisk: {pdName: d}}]}`, "pdName is not compared"},
		"digests for nobody":        {`containerImageDigests: [{containerName: nobody, imageDigests: []}]`, "nobody"},
		"a digest with its prefix":  {`containerImageDigests: [{containerName: c, imageDigests: ["sha256:00"]}], ` + container(`image: "a:1"`), "sha256:00"},

		"a loader with a value":    {injected + container(`env: [{name: LD_PRELOAD, value: /trace.so}, {name: AWS_REGION}]`), ""},
		"a loader with none":       {injected + container(`env: [{name: NODE_OPTIONS}]`), "with no value, NODE_OPTIONS can load"},
		"a loader under a pattern": {injected + container(`env: [{name: "^LD_[A-Z]+$"}]`), "LD_PRELOAD, LD_AUDIT"},
		"an addition's arguments":  {injected + container(`args: [x]`), "only env and volumeMounts count"},
		"a mount with no volume":   {injected + container(`volumeMounts: [{name: v, mountPath: /v}]`), `"v" is never taken out`},
	} {
		t.Run(name, func(t *testing.T) {
			warnings := Lint(parse(t, "{"+c.file+"}"), today)
			if c.warning == "" {
				assert.Empty(t, warnings)
			} else if assert.Len(t, warnings, 1) {
				assert.Contains(t, warnings[0].Message, c.warning)
			}
		})
	}
}
