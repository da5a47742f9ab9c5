package walk

import (
	"unsafe"

	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A Lockstep can tell an observer what each owner does, so that a model can put a time on it.

// Work is what a worker has done in its own memory and in the index.
type Work struct {
	// Batches is how often it has begun to read some rows or lists, and so has waited for memory.
	Batches int
	// Rows were scored on the walk's codes, and Reranked on their values.
	Rows, Reranked int
	// Lists of links were read. Links counts each slot that was tested, sorted or copied.
	Lists, Links int
}

// An Action is a point at which a worker deals with others.
type Action int

const (
	Invited   Action = iota // The leader has called one helper.
	Dealt                   // The leader has laid out a walk for all.
	Joined                  // A worker has taken up that walk.
	Mailed                  // It has filled the others' mailboxes.
	Posted                  // It has posted its notice of a round.
	Collected               // It has seen all notices of the round.
	ReadMail                // It has read what the others sent.
	Reranked                // It has its own hits.
	Merged                  // It takes in the report and the hits of a child.
	Reported                // It has left those in its workerSlot.
	TookOver                // The leader has gathered the trails of all.
	Finished                // The leader has answered the query.
)

// An Event is an action of a worker. An observer is told of it after every event that it has waited for.
type Event struct {
	Action
	Worker int
	// Work is what the worker has done since its last event.
	Work
	// Round is that of a notice, and Child is the worker whose hits are merged.
	Round uint64
	Child int
	// Lines is how many cache lines pass between cores, and Hits how many hits are merged.
	Lines, Hits int
}

// note tells the observer of an action. On real threads there is none, and it costs one branch.
func (w *worker) note(action Action) {
	if w.observe != nil {
		w.observe(w.event(action))
	}
}

// noteDeal is note for the leader, who has laid out so many candidates and rows.
func (w *worker) noteDeal(candidates int) {
	if w.observe == nil {
		return
	}
	e := w.event(Dealt)
	e.Lines = linesOf[vectors.Candidate](candidates)
	w.observe(e)
}

// noteMerge is note for the hits of a child, before they are merged.
func (w *worker) noteMerge(child int) {
	if w.observe == nil {
		return
	}
	e := w.event(Merged)
	theirs := len(w.shared.workerSlots[child].best.Settle())
	e.Child = child
	e.Lines = linesOf[store.Hit](theirs)
	e.Hits = theirs + len(w.workerSlot.best.Settle())
	w.observe(e)
}

// event describes an action, and starts the counts of work again.
func (w *worker) event(action Action) Event {
	e := Event{Action: action, Worker: w.index, Work: w.work, Round: w.round, Lines: w.linesMoved(action)}
	e.Batches += w.Groups
	e.Rows += w.refinedRows
	e.Reranked += w.Fetched
	w.work = Work{}
	w.Groups = 0
	w.refinedRows = 0
	w.Fetched = 0
	return e
}

// linesMoved is how many cache lines an action takes from other cores.
func (w *worker) linesMoved(action Action) (lines int) {
	if w.shared == nil {
		return 0
	}
	for other := range w.shared.workerSlots {
		if other != w.index {
			lines += w.linesFrom(other, action)
		}
	}
	return lines
}

// linesFrom is how many of those belong to one other worker.
func (w *worker) linesFrom(other int, action Action) int {
	x := &w.shared.exchange
	switch action {
	case Collected:
		return 1
	case Mailed:
		return linesOf[uint32](1 + len(x.mail(w.round+1, w.index, other)))
	case ReadMail:
		return linesOf[uint32](1 + len(x.mail(w.round, other, w.index)))
	case TookOver:
		return linesOf[vectors.Candidate](len(w.shared.workerSlots[other].worker.trail))
	}
	return 0
}

// linesOf is how many cache lines n items fill.
func linesOf[T any](n int) int {
	var item T
	return (n*int(unsafe.Sizeof(item)) + simd.LineBytes - 1) / simd.LineBytes
}
