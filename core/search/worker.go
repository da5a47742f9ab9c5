package search

import (
	"cmp"
	"math"
)

// This file is iQAN, many threads on one query, as a step function for one
// worker. table.go has what workers share, and crew.go puts them on threads.
//
// Path-wise parallelism: the queue is dealt out, and each worker follows the
// best paths in a queue of its own. Each slot has one owner, who alone scores
// it. A worker announces what it expands, and the others score their share of
// those links. So nothing is scored twice, and no visited set is shared.
//
// Staged expansion: the walk starts as one path on one thread, and the number
// of paths doubles with each step. It is dealt out once it has grown wide enough.
//
// Redundancy-aware synchronisation: no worker sees the merged queue, only marks
// that stand for it. A worker whose update position says that it is digging in
// poor ground merges the marks anew, and so learns where to stop.

// poorGround is the update position, as a share of the beam, that calls for a merge.
const poorGround = 0.8

// A worker is one thread's part in a shared walk.
type worker struct {
	Walker
	rescorer
	table *table
	seat  *seat
	read  [MaxWorkers]int // how much of each seat's log it has seen
	heard []uint32        // announced by others, and not yet expanded here
	ranks [markCount]int
	bound Candidate // nothing above it is expanded
}

// foreignSlots is the Visited.Foreign of one of n workers.
func foreignSlots(index, n int) uint64 {
	foreign := uint64(math.MaxUint64)
	for bit := index; bit < 64; bit += n {
		foreign &^= 1 << bit
	}
	return foreign
}

// sit takes a seat and picks up the share of the deal that goes with it.
func (w *worker) sit(t *table, index int) error {
	p, n := &t.plan, len(t.seats)
	w.table, w.seat, w.bound = t, &t.seats[index], lastCandidate
	w.ranks = [markCount]int{t.share(p.Depth), t.share(p.Ef), t.share(p.pool)}
	// An owner's share of the best varies by chance, so its queue has room to spare.
	capacity := min(p.pool, t.share(p.pool)*5/4+4*int(math.Sqrt(float64(t.share(p.pool))))+4)
	paths := pathsFor(t.share(p.Ef))
	lists := (2*n - 1) * paths
	err := cmp.Or(w.prepare(&p.View.Graph, p.View.Count, p.target, capacity, lists), w.seat.unsure.Scratch(capacity))
	if err == nil && p.Narrow {
		err = w.narrow(p.Mask.Words())
	}
	if err != nil {
		return err
	}
	w.level, w.beam, w.paths, w.maxPaths = 0, capacity, min(max(t.paths/n, 1), paths), paths
	w.visited.Foreign = foreignSlots(index, n)
	w.heard = w.picks.Items[:0:lists]
	clear(w.read[:n])
	w.skip(t.trail...)
	for _, candidate := range t.dealt {
		if w.visited.Owns(candidate.Slot()) && len(w.queue.entries) < capacity {
			w.queue.entries = append(w.queue.entries, candidate)
		}
	}
	w.synchronise()
	return w.seat.best.Reset(p.K, p.Bound, nil)
}

type progress int

const (
	worked progress = iota
	waiting
	finished
	overflowed // its log is full: the walk cannot be shared any further
)

// advance takes one step, and never waits.
func (w *worker) advance() progress {
	picks := w.pick(w.heard, w.bound)
	if own := picks[len(w.heard):]; len(own) > 0 && !w.announce(own) {
		return overflowed
	}
	if len(picks) > 0 {
		if position := w.expand(picks); float64(position) >= poorGround*float64(w.ranks[markBeam]) {
			w.synchronise()
		}
	}
	if seen := w.listen(); len(picks) == 0 && len(w.heard) == 0 {
		if w.seat.idleAt.Load() != seen {
			w.synchronise()
			w.seat.idleAt.Store(seen)
		}
		if w.table.over() {
			return finished
		}
		return waiting
	}
	return worked
}

func (w *worker) announce(slots []uint32) bool {
	count := int(w.seat.announced.Load())
	if copy(w.seat.log.Items[count:], slots) < len(slots) {
		return false
	}
	w.seat.announced.Store(int64(count + len(slots)))
	return true
}

// listen collects what others have announced. It returns how many announcements
// the worker has seen in all, its own included.
func (w *worker) listen() (seen int64) {
	w.heard = w.heard[:0]
	room := cap(w.heard) - w.maxPaths
	for i := range w.table.seats {
		other := &w.table.seats[i]
		news := other.log.Items[w.read[i]:other.announced.Load()]
		if other != w.seat {
			news = news[:min(len(news), room-len(w.heard))]
			w.heard = append(w.heard, news...)
		}
		w.read[i] += len(news)
		seen += int64(w.read[i])
	}
	return seen
}

// synchronise shows this worker's marks and tightens its bounds to the merged ones.
func (w *worker) synchronise() {
	for m, rank := range w.ranks {
		if score := math.Float32bits(w.queue.scoreAt(rank)); score != w.seat.marks[m].Load() {
			w.seat.marks[m].Store(score)
		}
	}
	w.bound, w.ceiling = lastWithScore(w.table.merged(markBeam)), lastWithScore(w.table.merged(markPool))
}

// rescoreShare rescores the worker's part of the result and leaves it at its seat.
func (w *worker) rescoreShare() {
	w.best, w.seat.best = w.seat.best, w.best
	p := &w.table.plan
	w.seat.depth = p.depthOf(w.Candidates(), w.table.share(p.K))
	left := w.rescoreWithin(p, w.Candidates(), min(float64(w.table.merged(markResults)), p.walkScore(p.Bound)))
	w.best, w.seat.best = w.seat.best, w.best
	w.seat.left = append(w.seat.unsure.Items[:0], left...)
}
