package lists

import (
	"iter"
	"slices"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/store"
)

// A ledger is the writer's account of what lies where in the pool. With it the writer never has to read the pool,
// which may be on a GPU. A write updates the ledger, gathers what the pool needs in a Change, and then applies that.
type ledger struct {
	chains   []chain           // by list
	losses   []loss            // by list
	nodes    arena.Array[node] // by slot
	removals removals
	retired  []retiredBlock // the oldest first
	untidy   []uint32       // the lists that are due to be rearranged
	change   Change         // what the back end has not been given yet
	residual store.Buffer   // working memory
}

// A node says where a slot's entry is. The nodes of each list are doubly linked, by their slots.
type node struct {
	Spot
	previous, next uint32 // or None
}

const nodeBytes = int(unsafe.Sizeof(node{}))

// adopted is the ledger in a forked child.
func (l *ledger) adopted() ledger {
	child := ledger{
		chains:   slices.Clone(l.chains),
		losses:   slices.Clone(l.losses),
		nodes:    l.nodes,
		removals: l.removals,
		retired:  slices.Clone(l.retired),
		untidy:   slices.Clone(l.untidy),
	}
	child.nodes.Adopt()
	child.removals.memory.Adopt()
	return child
}

// slotsIn yields the slots that have an entry in a list, the newest first.
func (l *ledger) slotsIn(list uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for slot := l.chains[list].newest; slot != None; slot = l.nodes.Items[slot].next {
			if !yield(slot) {
				return
			}
		}
	}
}

// enlist records an entry that has just been given its spot.
func (l *Lists) enlist(e Entry) {
	c := &l.chains[e.List]
	nodes := l.nodes.Items
	if c.newest != None {
		nodes[c.newest].previous = e.Slot
	}
	nodes[e.Slot] = node{Spot: e.Spot, previous: None, next: c.newest}
	c.newest = e.Slot
	l.Assignments.Items[e.Slot] = e.List
	l.pairs += 2 * float64(c.live()-1)
}

// delist records that a slot's entry has become a hole.
func (l *Lists) delist(slot uint32) {
	c := &l.chains[l.Assignments.Items[slot]]
	nodes := l.nodes.Items
	gone := nodes[slot]
	if gone.previous == None {
		c.newest = gone.next
	} else {
		nodes[gone.previous].next = gone.next
	}
	if gone.next != None {
		nodes[gone.next].previous = gone.previous
	}
	c.holes++
	l.pairs -= 2 * float64(c.live())
}

// apply hands a change that has no new entries to the back end, and starts the next.
func (l *Lists) apply() error { return l.applyWithEntries(nil, 1) }

// applyWithEntries is apply for a change with new entries, which up to some threads code from their vectors.
func (l *Lists) applyWithEntries(v *store.Vectors, threads int) error {
	defer l.change.reset()
	l.Usage = l.backend.Usage()
	return l.backend.Apply(&l.change, v, threads)
}
