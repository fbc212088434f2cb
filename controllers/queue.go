package controllers

import "math/bits"

const (
	// urgent is the class of deletions, repairs and reads.
	urgent = 0
	// last is that of retries, which may each hang for as long as a request can.
	last = bits.UintSize
)

// classOf ranks a write by the size of the batch that it came in, so that a
// small change never waits behind a large one.
func classOf(batch int) int { return bits.Len(uint(batch)) }

// queue holds names, first in and first out within each class. The lowest class goes first.
type queue struct{ classes [last + 1][]string }

func (q *queue) push(name string, class int) { q.classes[class] = append(q.classes[class], name) }

// pop returns the next name, and its class, if that is no higher than limit.
func (q *queue) pop(limit int) (name string, class int, found bool) {
	for class, names := range q.classes[:limit+1] {
		if len(names) > 0 {
			q.classes[class] = names[1:]
			return names[0], class, true
		}
	}
	return "", 0, false
}
