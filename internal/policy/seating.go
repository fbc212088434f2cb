package policy

// seating gives containers an entry each. Since entries overlap, a container
// may have to move over to make room for another, but it never loses its seat.
type seating struct {
	// occupants has, for each entry, a container's index or vacant.
	occupants []int
	tried     []bool
	fits      func(container, entry int) bool
	work      *work
}

const vacant = -1

func newSeating(entries int, w *work, fits func(container, entry int) bool) seating {
	s := seating{occupants: make([]int, entries), tried: make([]bool, entries), fits: fits, work: w}
	for i := range s.occupants {
		s.occupants[i] = vacant
	}
	return s
}

// seat reports whether there is room for one more container.
func (s *seating) seat(container int) bool {
	clear(s.tried)
	return s.move(container)
}

// vacantFor returns the first vacant entry that is wanted, or -1.
func (s *seating) vacantFor(wanted func(entry int) bool) int {
	for entry, occupant := range s.occupants {
		if occupant == vacant && wanted(entry) {
			return entry
		}
	}
	return -1
}

func (s *seating) move(container int) bool {
	if !s.work.spend(len(s.occupants)) {
		return false
	}
	for entry, occupant := range s.occupants {
		if s.tried[entry] || !s.fits(container, entry) {
			continue
		}
		s.tried[entry] = true
		if occupant == vacant || s.move(occupant) {
			s.occupants[entry] = container
			return true
		}
	}
	return false
}
