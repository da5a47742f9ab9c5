package search

import (
	"math"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
)

// MaxWorkers is the most threads that share one walk.
const MaxWorkers = 32

// A mark is a rank in the merged queue. Owners hold a random share of it, so
// the score at that rank is about the mean of theirs at their share of the rank.
type mark int

const (
	markResults mark = iota // k: what lies before it is rescored
	markBeam                // ef: what lies before it is expanded
	markPool                // what lies before it is kept
	markCount
)

// A seat is what one worker shows the others.
type seat struct {
	announced atomic.Int64 // how much of log is valid
	idleAt    atomic.Int64 // how many announcements it had seen when it last ran out of work
	marks     [markCount]atomic.Uint32
	_         [2*simd.LineBytes - 28]byte

	log arena.Array[uint32] // the slots it has expanded
	// What it leaves for the leader once the walk is over.
	best   store.Best
	unsure arena.Array[Candidate]
	left   []Candidate // of unsure: those it did not rescore
	depth  int         // of its share of the results in its queue
	_      [simd.LineBytes]byte
}

// A table is what the workers on one walk share.
type table struct {
	plan   plan
	seats  []seat
	dealt  []Candidate // the leader's queue,
	trail  []uint32    // its trail
	paths  int         // and its number of paths, when it dealt
	places [MaxWorkers]seat

	dealtMemory arena.Array[Candidate]
	trailMemory arena.Array[uint32]
}

func (t *table) release() {
	t.dealtMemory.Release()
	t.trailMemory.Release()
	for i := range t.places {
		t.places[i].log.Release()
		t.places[i].best.Release()
		t.places[i].unsure.Release()
	}
}

// deal lays out the leader's walk so far for n workers.
func (t *table) deal(leader *Walker, n int) error {
	if err := t.dealtMemory.Scratch(len(leader.Candidates())); err != nil {
		return err
	}
	if err := t.trailMemory.Scratch(len(leader.trail)); err != nil {
		return err
	}
	t.dealt = append(t.dealtMemory.Items[:0], leader.Candidates()...)
	t.trail = append(t.trailMemory.Items[:0], leader.trail...)
	t.seats, t.paths = t.places[:n], leader.paths
	for i := range t.seats {
		s := &t.seats[i]
		if err := s.log.Scratch(16*t.plan.Ef/n + 4096); err != nil {
			return err
		}
		s.announced.Store(0)
		s.idleAt.Store(-1)
		for m := range markCount {
			s.marks[m].Store(math.Float32bits(store.Unbounded))
		}
	}
	return nil
}

// merged is the score at a mark of the merged queue.
func (t *table) merged(m mark) float32 {
	sum := 0.0
	for i := range t.seats {
		sum += float64(math.Float32frombits(t.seats[i].marks[m].Load()))
	}
	return float32(sum / float64(len(t.seats)))
}

// over reports whether every worker has run out of work with nothing left to hear.
func (t *table) over() bool {
	seen := t.seats[0].idleAt.Load()
	for i := range t.seats {
		if t.seats[i].idleAt.Load() != seen {
			return false
		}
	}
	for i := range t.seats {
		seen -= t.seats[i].announced.Load()
	}
	return seen == 0
}

// conclude gathers the workers' hits in the leader's. It rescores whatever the
// marks left out, so the result does not rest on how well they were estimated.
func (t *table) conclude(leader *rescorer) Answer {
	p, depth, reached := &t.plan, 0, t.merged(markResults)
	for i := range t.seats {
		leader.best.Merge(&t.seats[i].best)
		depth += t.seats[i].depth
	}
	for i := range t.seats {
		leader.rescoreWithin(p, t.seats[i].left, leader.edge(p, reached))
	}
	return leader.answer(p, depth*p.K/(t.share(p.K)*len(t.seats)), reached, t.merged(markPool))
}

// share is one worker's part of some candidates.
func (t *table) share(total int) int { return (total + len(t.seats) - 1) / len(t.seats) }
