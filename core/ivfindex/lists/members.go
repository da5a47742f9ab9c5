package lists

import "annpar/core/arena"

// A membership is some slots sorted by their lists, so that the members of each list are one slice.
type membership struct {
	slots arena.Array[uint32]
	ends  []int // where the members of each list end
}

// newMembership makes room for some slots in some lists. The caller must release it.
func newMembership(slots, lists int) (*membership, error) {
	m := &membership{ends: make([]int, lists)}
	if err := m.slots.Reserve(slots); err != nil {
		return nil, err
	}
	return m, nil
}

// membersAmong sorts some slots by their Assignments. The caller must release the result.
func (l *Lists) membersAmong(slots []uint32) (*membership, error) {
	m, err := newMembership(len(slots), len(l.chains))
	if err != nil {
		return nil, err
	}
	m.sort(slots, func(i int) uint32 { return l.Assignments.Items[slots[i]] })
	return m, nil
}

// sort is a stable counting sort. listOf gives the list of slots[i].
func (m *membership) sort(slots []uint32, listOf func(i int) uint32) {
	// Each of the ends is first its list's size, then its start, and then moves on with each member.
	ends := m.ends
	clear(ends)
	for i := range slots {
		ends[listOf(i)]++
	}
	start := 0
	for list, size := range ends {
		ends[list] = start
		start += size
	}
	for i, slot := range slots {
		list := listOf(i)
		m.slots.Items[ends[list]] = slot
		ends[list]++
	}
}

// of returns the members of a list.
func (m *membership) of(list uint32) []uint32 {
	start := 0
	if list > 0 {
		start = m.ends[list-1]
	}
	return m.slots.Items[start:m.ends[list]]
}

func (m *membership) release() { m.slots.Release() }
