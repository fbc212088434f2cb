package install

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func pages(t *testing.T) []string {
	top, _ := filepath.Glob(harness.Path("*.md"))
	docs, _ := filepath.Glob(harness.Path("docs", "*.md"))
	require.NotEmpty(t, docs)
	return append(top, docs...)
}

func anchors(page string) (found []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		found = append(found, strings.ReplaceAll(plain, " ", "-"))
	}
	return found
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(harness.ReadFile(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if link[2] != "" {
				assert.Contains(t, anchors(harness.ReadFile(t, target)), link[2], "%s in %s", link[0], page)
			}
		}
	}
}

func TestEveryAllowlistInTheDocsIsValid(t *testing.T) {
	examples := 0
	for _, page := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion: auto.gke.io/v1\nkind: WorkloadAllowlist.*?)```").FindAllStringSubmatch(harness.ReadFile(t, page), -1) {
			_, err := allowlist.Decode([]byte(block[1]))
			require.NoError(t, err, page)
			examples++
		}
	}
	assert.Positive(t, examples)
}

func TestTheReferenceNamesEveryFieldAndAnnotation(t *testing.T) {
	page := harness.ReadFile(t, harness.Path("docs", "allowlist.md"))
	var check func(reflect.Type)
	check = func(kind reflect.Type) {
		switch kind.Kind() {
		case reflect.Pointer, reflect.Slice:
			check(kind.Elem())
		case reflect.Struct:
			for field := range kind.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
					assert.Contains(t, page, "`"+name+"`")
					check(field.Type)
				}
			}
		default:
		}
	}
	check(reflect.TypeFor[v1.WorkloadAllowlist]())
	for _, key := range allowlist.ExtensionKeys {
		assert.Contains(t, page, "| `"+key+"` |")
	}
}
