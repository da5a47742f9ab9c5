package walk

import (
	"errors"
	"time"

	"annpar/core/parallel"
	"annpar/core/vectors"
)

// iQAN puts many threads on one query. Its workers walk in one of two forms: owning.go and merging.go.
// table.go has what they share, report.go how they end a walk, and crew.go and leader.go put them on threads.
// Both forms rest on two ideas.
//
// Path-wise parallelism: the queue is dealt out, and each worker follows the best paths in a queue of its own.
//
// Staged expansion: the walk starts as one path, and the number of paths doubles with each step.

// A worker that waits this long, and this much for each place in the beam, is held up by one that has lost its core.
const leastPatience, patiencePerPlace = 150 * time.Microsecond, 150 * time.Nanosecond

// errAbandoned ends a worker's part in a walk that has been given up.
var errAbandoned = errors.New("the shared walk was given up")

// A worker is one thread's part in a shared walk.
type worker struct {
	Walker
	reranker
	table *table
	index int
	seat  *seat

	marks     [markCount]float32 // the scores at the marks of the merged queue
	bound     vectors.Candidate  // nothing above it is expanded
	round     uint64             // of the exchange
	landmarks landmarks          // of the last walk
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

// joinWalk takes a seat, and does the worker's whole part in the walk that has been dealt.
func (w *worker) joinWalk(t *table, index int) error {
	w.table, w.index, w.seat = t, index, &t.seats[index]
	w.round = t.exchange.firstRound
	w.started = parallel.Now()
	w.note(Joined)
	if t.plan.Merging {
		if err := w.walkMerging(); err != nil {
			return err
		}
		return w.endWalk()
	}
	if err := w.sitToOwn(); err != nil {
		return err
	}
	if err := w.walkOwnShare(t.paths / len(t.seats)); err != nil {
		return err
	}
	return w.endWalk()
}

// widenWalk does an owner's whole part in taking the last walk further.
func (w *worker) widenWalk() error {
	w.note(Joined)
	if err := w.widenOwnShare(); err != nil {
		return err
	}
	return w.endWalk()
}

// prepareSeat readies an empty walk on the table's plan.
func (w *worker) prepareSeat(capacity, lists int) error {
	p := &w.table.plan
	if err := w.prepareFor(p, capacity, lists); err != nil {
		return err
	}
	w.level, w.ablation = 0, p.Ablation
	return nil
}

// setMarks derives the worker's bounds from the scores at the marks.
func (w *worker) setMarks(marks [markCount]float32) {
	w.marks = marks
	w.bound = min(vectors.LastWithScore(marks[markBeam]), w.stop.bound(marks[markAnchor], marks[markFloor]))
	w.ceiling = max(w.bound, vectors.LastWithScore(marks[markPool]))
}

// interruption says why the worker should not go on, if there is a reason.
func (w *worker) interruption() error {
	if w.table.abandoned.Load() || w.progress.Err() != nil {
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

// patience is about half of what the walk would take one thread, which is the price of giving it up.
func (w *worker) patience() time.Duration {
	byBeam := time.Duration(w.table.plan.Ef) * patiencePerPlace
	byProgress := (parallel.Now() - w.started) * time.Duration(len(w.table.seats)-1) / 2
	return leastPatience + max(byBeam, byProgress)
}

// await waits until ready, and reports false if the walk is given up first. Only the leader runs out of patience:
// it gains nothing if a helper gives up while it is away itself.
func (w *worker) await(ready func() bool) bool {
	isOver := func() bool { return ready() || w.table.abandoned.Load() }
	if w.yield != nil {
		for !isOver() {
			w.yield()
		}
		return ready()
	}
	if parallel.AwaitBriefly(isOver) {
		return ready()
	}
	start := parallel.Now()
	if !parallel.Spin(w.patience(), isOver) && w.index > 0 {
		parallel.Await(isOver)
		parallel.ReportStall(parallel.Now() - start)
	}
	return ready()
}
