package walk

import (
	"cmp"
	"math"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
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
	markAnchor              // these two are those of the stop
	markFloor
	markCount
)

// A seat is what one worker shows the others, besides its notices.
type seat struct {
	_        [2 * simd.LineBytes]byte
	position atomic.Int32  // its last update position, if the workers merge
	reported atomic.Uint64 // the round after which it has made its report; no two walks end in the same
	_        [2 * simd.LineBytes]byte
	report   report
	best     store.Best
	// The rest is for the leader alone, once all have reported.
	worker *worker
	// What it has not looked at again: its candidates, and those that it has scored on finer codes.
	left, refined []vectors.Candidate
	leftMemory    arena.Array[vectors.Candidate] // for a merging worker's queue between rounds
}

// A table is what the workers on one query share. The leader changes it only while the others wait for a walk.
type table struct {
	plan       plan
	seats      []seat
	dealt      []vectors.Candidate // the leader's queue,
	trail      []uint32            // its trail
	scores     []float32           // with the scores on that,
	paths      int                 // and its number of paths, when it dealt
	stepsAlone int                 // how many it had taken by then
	exchange   exchange

	dealtMemory arena.Array[vectors.Candidate]
	scoreMemory arena.Array[float32]
	trailMemory arena.Array[uint32]

	places [MaxWorkers]seat
	rounds rounds

	_         [2 * simd.LineBytes]byte
	abandoned atomic.Bool
	_         [2 * simd.LineBytes]byte
}

func (t *table) release() {
	t.dealtMemory.Release()
	t.trailMemory.Release()
	t.scoreMemory.Release()
	t.exchange.release()
	t.rounds.merged.Release()
	for i := range t.places {
		t.places[i].best.Release()
		t.places[i].leftMemory.Release()
	}
}

// deal lays out the leader's walk so far for n workers.
func (t *table) deal(leader *Walker, n int) error {
	if err := t.dealtMemory.Reserve(len(leader.Candidates())); err != nil {
		return err
	}
	if err := t.trailMemory.Reserve(len(leader.trail)); err != nil {
		return err
	}
	if err := t.scoreMemory.Reserve(len(leader.trail)); err != nil {
		return err
	}
	t.dealt = append(t.dealtMemory.Items[:0], leader.Candidates()...)
	t.trail = append(t.trailMemory.Items[:0], leader.trail...)
	t.scores = append(t.scoreMemory.Items[:0], leader.scored()...)
	t.seats, t.paths, t.stepsAlone = t.places[:n], leader.paths, leader.Steps
	if err := t.exchange.open(n); err != nil {
		return err
	}
	if t.plan.Merging {
		return t.openRounds()
	}
	return t.exchange.resize(t.plan.mailboxSlots(n))
}

// ranks are those of the marks.
func (t *table) ranks() [markCount]int {
	p, s := &t.plan, t.plan.stop()
	return [...]int{
		markResults: p.Depth,
		markBeam:    p.beam,
		markPool:    max(cmp.Or(s.keep, p.Pool), vectors.PoolFor(p.Depth)),
		markAnchor:  cmp.Or(s.anchor, p.beam),
		markFloor:   cmp.Or(s.floor, p.beam),
	}
}

// share is one worker's part of some candidates.
func (t *table) share(total int) int { return (total + len(t.seats) - 1) / len(t.seats) }

// roomForShare allows for an owner whose part is larger by chance.
func (t *table) roomForShare(total int) int {
	share := t.share(total)
	return min(total, share*5/4+4*int(math.Sqrt(float64(share)))+4)
}

// ownRank is the rank in a worker's queue that stands for one in the merged queue. Workers round it
// differently, so that the mean is right. Scores rise ever more slowly with rank, for which half a rank is added.
func (t *table) ownRank(rank, worker int) int {
	n := len(t.seats)
	return min(max((rank+worker+n/2)/n, 1), rank)
}
