package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPrintable(t *testing.T) {
	assert.Equal(t, `café 100% \x1b[2J\n\u202e`, Printable("café 100% \x1b[2J\n\u202e"))
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	assert.Equal(t, "éé...", Clip("éééééé", 8))
	assert.Equal(t, "short", Clip("short", 8))
}
