package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDocsListEveryFlagWithItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	documented, actual := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `--([a-z-]+)` \\| `?(.*?)`? ?\\|").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = row[2]
	}
	(&options{}).flags().VisitAll(func(f *pflag.Flag) {
		actual[f.Name] = strings.NewReplacer("m0s", "m", "[]", "", "INFO", "info").Replace(f.DefValue)
	})
	assert.Equal(t, actual, documented)
}
