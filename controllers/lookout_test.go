package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLooksGetRarerWhileTheyFindNothing(t *testing.T) {
	var l lookout
	now := time.Now()
	// look asks as soon as the last has ended, and returns how long that request was put off.
	look := func(found bool) time.Duration {
		l.ask(now, false)
		wait := max(l.due().Sub(now), 0)
		now = now.Add(wait)
		l.begin(now)
		l.end(found)
		return wait
	}
	for _, want := range []time.Duration{0, 5, 10, 20, 40, 60, 60} {
		assert.Equal(t, want*time.Second, look(false))
	}
	assert.Equal(t, time.Minute, look(true))
	assert.Equal(t, 5*time.Second, look(false), "a find starts over")
	assert.Equal(t, 5*time.Second, look(false))
	assert.Equal(t, 10*time.Second, look(false))

	now = now.Add(time.Minute)
	assert.Zero(t, look(false))
	assert.Equal(t, 5*time.Second, look(false), "and so does a quiet spell")

	assert.Equal(t, 10*time.Second, look(false))
	l.ask(now, true)
	assert.Equal(t, 5*time.Second, look(false), "and so does another namespace")
}
