package walk

import (
	"cmp"
	"math"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/store"
	"annpar/core/vectors"
)

// MaxWorkers is the most threads that share one walk.
const MaxWorkers = 32

// A sharedState is what the workers on one query share. The leader changes it only while the others wait for a walk.
type sharedState struct {
	plan        plan
	workerSlots []workerSlot // one for each worker

	// These are the leader's walk at the time that it dealt.
	dealt      []vectors.Candidate // its queue
	trail      []uint32
	scores     []float32 // of the trail
	paths      int
	stepsAlone int

	exchange exchange

	dealtMemory      arena.Array[vectors.Candidate]
	scoreMemory      arena.Array[float32]
	trailMemory      arena.Array[uint32]
	workerSlotMemory [MaxWorkers]workerSlot

	rounds mergeRounds

	_         cachePadding
	abandoned atomic.Bool // set by whoever gives the walk up
	_         cachePadding
}

// A workerSlot is what one worker shows the others, besides its notices.
type workerSlot struct {
	_        cachePadding
	position atomic.Int32  // its last update position, if the workers merge
	reported atomic.Uint64 // the round after which it has made its report; no two walks end in the same
	_        cachePadding
	report   report
	best     store.Best

	// The rest is for the leader alone, once all have reported.
	worker *worker
	// It has not reranked these: the rest of its candidates, and the rest of those that it has scored on finer codes.
	left, refined []vectors.Candidate
	leftMemory    arena.Array[vectors.Candidate] // for a merging worker's queue between rounds
}

// A cutoff is a rank in the merged queue, which is what the workers' queues would be together. Each owner
// holds a random part of that, so the score at a cutoff is about the mean of their scores at their part of the rank.
type cutoff int

const (
	cutoffResults cutoff = iota // what lies before it is reranked
	cutoffBeam                  // what lies before it is expanded
	cutoffPool                  // what lies before it is kept
	cutoffHead                  // as in stopRule
	cutoffFloor                 // as in stopRule
	cutoffCount
)

type (
	cutoffRanks  [cutoffCount]int
	cutoffScores [cutoffCount]float32
)

func (s *sharedState) release() {
	s.dealtMemory.Release()
	s.trailMemory.Release()
	s.scoreMemory.Release()
	s.exchange.release()
	s.rounds.merged.Release()
	for i := range s.workerSlotMemory {
		s.workerSlotMemory[i].best.Release()
		s.workerSlotMemory[i].leftMemory.Release()
	}
}

// workers is how many share the walk, the leader included.
func (s *sharedState) workers() int { return len(s.workerSlots) }

// deal lays out the leader's walk so far for some workers.
func (s *sharedState) deal(leader *Walker, workers int) error {
	if err := s.dealtMemory.Reserve(len(leader.Candidates())); err != nil {
		return err
	}
	s.dealt = append(s.dealtMemory.Items[:0], leader.Candidates()...)
	if err := s.copyTrail(leader); err != nil {
		return err
	}
	s.workerSlots = s.workerSlotMemory[:workers]
	s.paths = leader.paths
	s.stepsAlone = leader.Steps
	if err := s.exchange.open(workers); err != nil {
		return err
	}
	if s.plan.Merging {
		return s.openRounds()
	}
	return s.exchange.resize(s.plan.mailboxSlots(workers))
}

// copyTrail keeps the leader's trail and its scores, so that the leader can start afresh.
func (s *sharedState) copyTrail(leader *Walker) error {
	if err := s.trailMemory.Reserve(len(leader.trail)); err != nil {
		return err
	}
	if err := s.scoreMemory.Reserve(len(leader.trail)); err != nil {
		return err
	}
	s.trail = append(s.trailMemory.Items[:0], leader.trail...)
	s.scores = append(s.scoreMemory.Items[:0], leader.scored()...)
	return nil
}

// ranks are those of the cutoffs in the merged queue.
func (s *sharedState) ranks() cutoffRanks {
	p := &s.plan
	stop := p.stop()
	return cutoffRanks{
		cutoffResults: p.Depth,
		cutoffBeam:    p.beam,
		cutoffPool:    max(cmp.Or(stop.keep, p.Pool), vectors.PoolFor(p.Depth)),
		cutoffHead:    cmp.Or(stop.head, p.beam),
		cutoffFloor:   cmp.Or(stop.floor, p.beam),
	}
}

// perWorker is one worker's part of some candidates, rounded up.
func (s *sharedState) perWorker(total int) int { return (total + s.workers() - 1) / s.workers() }

// roomPerOwner is perWorker with room for a part that is larger by chance: a quarter, and four standard deviations.
func (s *sharedState) roomPerOwner(total int) int {
	mean := s.perWorker(total)
	deviation := int(math.Sqrt(float64(mean))) + 1
	return min(total, mean*5/4+4*deviation)
}

// ownRank is the rank in a worker's queue that stands for one in the merged queue. Workers round it
// differently, so that the mean is right. Scores rise ever more slowly with rank, for which half a rank is added.
func (s *sharedState) ownRank(rank, worker int) int {
	n := s.workers()
	return min(max((rank+worker+n/2)/n, 1), rank)
}
