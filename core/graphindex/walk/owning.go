package walk

import (
	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/tuning"
	"annpar/core/vectors"
)

// In this form of iQAN each slot has one owner, who alone scores it and may expand it. In each round a worker
// expands its best candidates, and mails the links to their owners. So each link list and each row is read by one
// core, and no visited set is shared. No worker sees the merged queue. They agree only on the scores at its cutoffs.

// A partition is the slots of one of some owners. The zero partition is all slots.
type partition struct{ index, owners int }

func (p partition) owns(slot uint32) bool { return ownerOf(slot, p.owners) == p.index }

// ownerOf hashes by the golden ratio, which spreads any run of slots evenly, and every n-th of a run too.
func ownerOf(slot uint32, owners int) int {
	const goldenRatio = 0x9E3779B9 // its fraction, in 32 bits
	return int(uint64(slot*goldenRatio) * uint64(owners) >> 32)
}

// An owner is what a worker needs in this form.
type owner struct {
	ownRanks   cutoffRanks  // in its own queue
	ownCutoffs cutoffScores // the least scores that it has had there
	mailed     int          // how many of the Walker's gathered links it has sent
	inbox      arena.Array[uint32]
}

// A round has a fixed cost, so owners take far more paths than one thread does. That adds few rows, since most
// of what is within the beam at any time stays so.
var (
	// An owner expands up to this fraction of its part of the beam in a round, within limits.
	pathsDivisor = tuning.Int("PATHS_DIVISOR", 4)
	leastPaths   = tuning.Int("LEAST_PATHS", 2)
	usualPaths   = tuning.Int("USUAL_PATHS", 96)
)

// ownerPaths is the most candidates that one of some owners expands in a round.
func (p *plan) ownerPaths(ef, owners int) int {
	if p.Ablation.has(OnePath) {
		return 1
	}
	ownBeam := ef / owners
	usual := min(ownBeam/pathsDivisor, usualPaths)
	return max(usual, ownBeam/hugePathsDivisor, leastPaths)
}

// mailboxSlots is twice what an owner sends to each other in a usual round. What does not fit waits for the next.
func (p *plan) mailboxSlots(owners int) int {
	_, width := p.Graph.Lists(0)
	return 2*p.ownerPaths(p.Ef, owners)*width/owners + 2*lineSlots
}

// ownerSizes are the capacity of an owner's queue, and the most link lists that its mail of one round amounts to.
func (s *sharedState) ownerSizes() (capacity, maxLists int) {
	_, width := s.plan.Graph.Lists(0)
	mostMail := s.workers() * s.exchange.boxWords
	return s.roomPerOwner(s.plan.Pool), mostMail/width + 1
}

// walkOwning picks up the worker's partition of the leader's walk, and goes on from there.
func (w *worker) walkOwning() error {
	shared := w.shared
	if err := w.prepareShared(shared.ownerSizes()); err != nil {
		return err
	}
	w.partition = partition{index: w.index, owners: shared.workers()}
	w.mailed = 0
	w.adopt(shared.trail, shared.scores)
	w.work.Links += len(shared.dealt)
	for _, candidate := range shared.dealt {
		if w.partition.owns(candidate.Slot()) && len(w.queue.Entries) < w.queue.Capacity {
			w.queue.Entries = append(w.queue.Entries, candidate)
		}
	}
	return w.exploreBottom(shared.paths / shared.workers())
}

// widenPartition is Walker.widen, and the walk that follows it, for one owner.
func (w *worker) widenPartition() error {
	p := &w.shared.plan
	frontier := w.frontier()
	known := len(w.trail)
	capacity, maxLists := w.shared.ownerSizes()
	if err := w.keepExpanded(p, capacity, maxLists); err != nil {
		return err
	}
	if err := w.branchOut(p, w.shared.roomPerOwner(upperBeam(p)), w.exploreUpper); err != nil {
		return err
	}
	w.refill(known, frontier)
	return w.exploreBottom(p.Ef)
}

// exploreBottom walks the bottom level, with some paths at first.
func (w *worker) exploreBottom(paths int) error {
	p := &w.shared.plan
	w.level = 0
	w.stop = p.stop()
	w.maxPaths = p.ownerPaths(p.Ef, w.shared.workers())
	w.paths = min(max(paths, leastPaths), w.maxPaths)
	return w.exploreTogether(w.shared.ranks())
}

// exploreUpper walks level 1 with a fixed beam.
func (w *worker) exploreUpper() error {
	p := &w.shared.plan
	beam := upperBeam(p)
	w.level = 1
	w.stop = stopRule{}
	w.maxPaths = p.ownerPaths(2*beam, w.shared.workers()) // its lists are half as long
	w.paths = w.maxPaths
	return w.exploreTogether(cutoffRanks{beam, beam, beam, beam, beam})
}

// exploreTogether takes part in rounds until no worker has a candidate to expand. The ranks are in the merged queue.
func (w *worker) exploreTogether(ranks cutoffRanks) error {
	x := &w.shared.exchange
	if err := w.inbox.Reserve(x.workers*x.boxWords + simd.LinkAlignment); err != nil {
		return err
	}
	for c, rank := range ranks {
		w.ownRanks[c] = w.shared.ownRank(rank, w.index)
		w.ownCutoffs[c] = store.Unbounded
	}
	// In the first round a worker goes by its own cutoffs, so that round cannot be the last.
	w.lowerOwnCutoffs()
	w.setCutoffs(w.ownCutoffs)
	w.beam = w.queue.Capacity
	w.ceiling = vectors.LastCandidate
	for isFirst := true; ; isFirst = false {
		if err := w.sendLinks(); err != nil {
			return err
		}
		// Its own mail is at hand, and passes the time until the others have posted.
		w.scoreVisited(x.mail(w.round, w.index, w.index))
		notices := w.collect()
		if notices == nil {
			return errAbandoned
		}
		w.setCutoffs(meanScores(notices))
		w.queue.Cut(w.ceiling)
		if !isFirst && allIdle(notices) {
			return nil
		}
		w.readMail()
	}
}

// sendLinks begins a round. It mails the links of the next candidates, or those that did not fit last time.
func (w *worker) sendLinks() error {
	if err := w.interruption(); err != nil {
		return err
	}
	busy := w.mailed < len(w.gathered)
	if !busy {
		picks := w.pick(w.bound)
		busy = len(picks) > 0
		if err := w.gatherLinks(picks); err != nil {
			return err
		}
	}
	lines := w.fillMailboxes()
	w.lowerOwnCutoffs()
	w.post(busy, lines, w.ownCutoffs)
	w.shared.exchange.claimOutboxes(w.round+1, w.index, lines+1)
	return nil
}

func allIdle(notices []notice) bool {
	for i := range notices {
		if notices[i].busy {
			return false
		}
	}
	return true
}

// fillMailboxes sorts the gathered links by owner for the next round, until a mailbox is full.
// It returns how many cache lines hold the mail of most owners.
func (w *worker) fillMailboxes() (lines int) {
	x := &w.shared.exchange
	boxes := x.outboxes(w.round+1, w.index)
	links := w.gathered[w.mailed:]
	var sent int
	if x.workers == 2 {
		sent = sortForTwo(links, boxes[:x.boxWords], boxes[x.boxWords:])
	} else {
		sent = sortByOwner(links, boxes, x.workers)
	}
	w.mailed += sent
	w.work.Links += sent
	w.note(Mailed)
	aboveMean := sent*5/4/x.workers + 4
	return min(aboveMean, x.boxWords-1)/lineSlots + 1
}

// readMail scores what the others have sent in this round, as far as it is new.
func (w *worker) readMail() {
	x := &w.shared.exchange
	links := w.inbox.Items[:0]
	for from := range x.workers {
		if from != w.index {
			links = append(links, x.mail(w.round, from, w.index)...)
		}
	}
	w.note(ReadMail)
	w.scoreLinks(links)
}

// lowerOwnCutoffs reads the scores at the worker's own ranks. It never raises one, even if the
// queue was cut, or a worker could find new work after all were idle.
func (w *worker) lowerOwnCutoffs() {
	for c, rank := range w.ownRanks {
		if score := w.queue.ScoreAt(rank); score < w.ownCutoffs[c] {
			w.ownCutoffs[c] = score
		}
	}
}
