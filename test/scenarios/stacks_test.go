package scenarios

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

var (
	// firstStack has built the programs, which the others share.
	firstStack *harness.Stack

	stacks struct {
		sync.Mutex
		first sync.Once
		idle  []*harness.Stack
	}
)

func TestMain(m *testing.M) {
	harness.RunTests(m, &firstStack)
	for _, stack := range stacks.idle {
		if stack != firstStack {
			stack.Stop()
		}
	}
}

// borrowStack returns a cluster that is the test's until it ends. There are as many as tests run at once.
func borrowStack(t *testing.T) *harness.Stack {
	stack := takeIdleStack()
	if stack == nil {
		var err error
		stack, err = firstStack.Another()
		require.NoError(t, err)
		if err := stack.Install(); err != nil {
			stack.Stop()
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		stacks.Lock()
		defer stacks.Unlock()
		stacks.idle = append(stacks.idle, stack)
	})
	return stack
}

func takeIdleStack() (stack *harness.Stack) {
	stacks.Lock()
	defer stacks.Unlock()
	stacks.first.Do(func() { stacks.idle = []*harness.Stack{firstStack} })
	if len(stacks.idle) > 0 {
		stack, stacks.idle = stacks.idle[0], stacks.idle[1:]
	}
	return stack
}
