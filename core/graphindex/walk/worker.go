package walk

import (
	"errors"
	"time"

	"annpar/core/parallel"
	"annpar/core/vectors"
)

// iQAN puts many threads on one query. Its workers walk in one of two forms, as owners or by
// merging, and this file has what is common to both. They rest on two ideas:
//
// Path-wise parallelism: the queue is dealt out, and each worker follows the best paths in a queue of its own.
//
// Staged expansion: the walk starts as one path, and the number of paths doubles with each step.

// A worker that waits this long, and this much for each place in the beam, is held up by one that has lost its core.
const (
	leastPatience    = 150 * time.Microsecond
	patiencePerPlace = 150 * time.Nanosecond
)

// errAbandoned ends a worker's part in a walk that has been given up.
var errAbandoned = errors.New("the shared walk was given up")

// A worker is one thread's part in a shared walk.
type worker struct {
	Walker
	reranker
	shared     *sharedState
	index      int // among the workers; the leader has 0
	workerSlot *workerSlot

	cutoffs   cutoffScores      // in the merged queue
	bound     vectors.Candidate // nothing above it is expanded
	round     uint64            // of the exchange
	landmarks landmarks         // of the last walk
	owner

	started  time.Duration
	progress *parallel.Progress // for the leader alone, since a stalled helper outlives it
	// yield is set if the workers take turns on one thread, and ends this one's turn.
	yield func()
	// observe is set if a model follows those turns.
	observe func(Event)
}

func (w *worker) release() {
	w.Walker.Release()
	w.reranker.release()
	w.inbox.Release()
}

// joinWalk does the worker's whole part in the walk that has been dealt.
func (w *worker) joinWalk(shared *sharedState, index int) error {
	w.shared = shared
	w.index = index
	w.workerSlot = &shared.workerSlots[index]
	w.round = shared.exchange.firstRound
	w.started = parallel.Now()
	w.note(Joined)
	var err error
	if shared.plan.Merging {
		err = w.walkMerging()
	} else {
		err = w.walkOwning()
	}
	if err != nil {
		return err
	}
	return w.endWalk()
}

// widenWalk does an owner's whole part in taking the last walk further.
func (w *worker) widenWalk() error {
	w.note(Joined)
	if err := w.widenPartition(); err != nil {
		return err
	}
	return w.endWalk()
}

// prepareShared readies an empty walk on the bottom level, under the shared plan.
func (w *worker) prepareShared(capacity, maxLists int) error {
	p := &w.shared.plan
	if err := w.prepareFor(p, capacity, maxLists); err != nil {
		return err
	}
	w.level = 0
	w.ablation = p.Ablation
	return nil
}

// setCutoffs derives what the worker expands and keeps from the scores at the cutoffs.
func (w *worker) setCutoffs(cutoffs cutoffScores) {
	w.cutoffs = cutoffs
	byBeam := vectors.LastWithScore(cutoffs[cutoffBeam])
	byStopRule := w.stop.bound(cutoffs[cutoffHead], cutoffs[cutoffFloor])
	w.bound = min(byBeam, byStopRule)
	w.ceiling = max(w.bound, vectors.LastWithScore(cutoffs[cutoffPool]))
}

// interruption says why the worker should not go on, if there is a reason.
func (w *worker) interruption() error {
	if w.shared.abandoned.Load() || w.progress.Err() != nil {
		return errAbandoned
	}
	return nil
}

// endTurn follows each step, so that workers who take turns keep pace.
func (w *worker) endTurn() {
	if w.yield != nil {
		w.yield()
	}
}

// yieldUntil is how a worker waits if the workers take turns.
func (w *worker) yieldUntil(ready func() bool) {
	for !ready() {
		w.yield()
	}
}

// patience is about half of what the walk would take one thread, which is the price of giving it up.
func (w *worker) patience() time.Duration {
	byBeam := time.Duration(w.shared.plan.Ef) * patiencePerPlace
	byProgress := (parallel.Now() - w.started) * time.Duration(w.shared.workers()-1) / 2
	return leastPatience + max(byBeam, byProgress)
}

// await waits until ready, and reports false if the walk is given up first. Only the leader runs out of patience:
// it gains nothing if a helper gives up while it is away itself.
func (w *worker) await(ready func() bool) bool {
	isOver := func() bool { return ready() || w.shared.abandoned.Load() }
	if w.yield != nil {
		w.yieldUntil(isOver)
		return ready()
	}
	if parallel.AwaitBriefly(isOver) {
		return ready()
	}
	start := parallel.Now()
	inTime := parallel.Spin(w.patience(), isOver)
	if !inTime && !w.isLeader() {
		parallel.Await(isOver)
		parallel.ReportStall(parallel.Now() - start)
	}
	return ready()
}

func (w *worker) isLeader() bool { return w.index == 0 }
