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
// core, and no visited set is shared. No worker sees the merged queue, only marks that stand for it.

// A share is the slots of one of some owners. The zero share is all slots.
type share struct{ index, owners int }

// ownerOf hashes by the golden ratio, which spreads any run of slots evenly, and every n-th of a run too.
func ownerOf(slot uint32, owners int) int { return int(uint64(slot*0x9E3779B9) * uint64(owners) >> 32) }

func (s share) owns(slot uint32) bool { return ownerOf(slot, s.owners) == s.index }

// An owner is what a worker needs in this form.
type owner struct {
	ranks    [markCount]int     // of the marks, in its own queue
	ownMarks [markCount]float32 // the least scores that it has had there
	mailed   int                // how many of the Walker's gathered links it has sent
	inbox    arena.Array[uint32]
}

// A round has a fixed cost, so owners take far more paths than one thread does. That adds few rows, since most
// of what is within the beam at any time stays so.
var (
	// An owner expands up to this fraction of its share of the beam in a round, within limits.
	pathsDivisor = tuning.Int("PATHS_DIVISOR", 4)
	leastPaths   = tuning.Int("LEAST_PATHS", 2)
	usualPaths   = tuning.Int("USUAL_PATHS", 96)
)

// On a huge beam, it expands this fraction, since each round may move the whole queue.
const hugePathsDivisor = 128

// ownerPaths is the most candidates that one of some owners expands in a round.
func (p *plan) ownerPaths(ef, owners int) int {
	if p.Ablation&OnePath != 0 {
		return 1
	}
	share := ef / owners
	return max(min(share/pathsDivisor, usualPaths), share/hugePathsDivisor, leastPaths)
}

// mailboxSlots is twice what an owner sends to each other in a usual round. What does not fit waits for the next.
func (p *plan) mailboxSlots(owners int) int {
	_, width := p.Graph.Lists(0)
	return 2*p.ownerPaths(p.Ef, owners)*width/owners + 2*lineSlots
}

// ownerSizes are the capacity of an owner's queue, and the most link lists that its mail of one round amounts to.
func (t *table) ownerSizes() (capacity, lists int) {
	_, width := t.plan.Graph.Lists(0)
	return t.roomForShare(t.plan.Pool), len(t.seats)*t.exchange.boxWords/width + 1
}

// sitToOwn picks up the worker's share of the leader's walk.
func (w *worker) sitToOwn() error {
	t := w.table
	if err := w.prepareSeat(t.ownerSizes()); err != nil {
		return err
	}
	w.share, w.mailed = share{w.index, len(t.seats)}, 0
	w.adopt(t.trail, t.scores)
	w.work.Links += len(t.dealt)
	for _, candidate := range t.dealt {
		if w.share.owns(candidate.Slot()) && len(w.queue.Entries) < w.queue.Capacity {
			w.queue.Entries = append(w.queue.Entries, candidate)
		}
	}
	return nil
}

// walkOwnShare walks the bottom level, with some paths at first.
func (w *worker) walkOwnShare(paths int) error {
	t := w.table
	w.level, w.stop = 0, t.plan.stop()
	w.maxPaths = t.plan.ownerPaths(t.plan.Ef, len(t.seats))
	w.paths = min(max(paths, leastPaths), w.maxPaths)
	return w.exploreTogether(t.ranks())
}

// widenOwnShare is Walker.widen, and the walk that follows it, for one owner.
func (w *worker) widenOwnShare() error {
	t, p := w.table, &w.table.plan
	frontier, known := w.frontier(), len(w.trail)
	capacity, lists := t.ownerSizes()
	if err := w.keepExpanded(p, capacity, lists); err != nil {
		return err
	}
	beam := upperBeam(p)
	err := w.branchOut(p, t.roomForShare(beam), func() error {
		w.level, w.stop = 1, stop{}
		w.maxPaths = p.ownerPaths(2*beam, len(t.seats)) // its lists are half as long
		w.paths = w.maxPaths
		return w.exploreTogether([markCount]int{beam, beam, beam, beam, beam})
	})
	if err != nil {
		return err
	}
	w.refill(known, frontier)
	return w.walkOwnShare(p.Ef)
}

// exploreTogether takes part in rounds until no worker has a candidate within the marks, which have some ranks.
func (w *worker) exploreTogether(ranks [markCount]int) error {
	x := &w.table.exchange
	if err := w.inbox.Reserve(x.workers*x.boxWords + simd.LinkAlignment); err != nil {
		return err
	}
	for m, rank := range ranks {
		w.ranks[m], w.ownMarks[m] = w.table.ownRank(rank, w.index), store.Unbounded
	}
	// In the first round a worker goes by its own marks, so that round cannot be the last.
	w.setMarks(w.updateOwnMarks())
	w.beam, w.ceiling = w.queue.Capacity, vectors.LastCandidate
	for first := true; ; first = false {
		if err := w.sendLinks(); err != nil {
			return err
		}
		// Its own mail is at hand, and passes the time until the others have posted.
		w.scoreVisited(x.mail(w.round, w.index, w.index))
		notices := w.collect()
		if notices == nil {
			return errAbandoned
		}
		w.setMarks(meanScores(notices))
		w.queue.Cut(w.ceiling)
		if !first && allIdle(notices) {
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
		picks := w.pick(w.picks.Items[:0], w.bound)
		busy = len(picks) > 0
		if err := w.gatherLinks(picks); err != nil {
			return err
		}
	}
	lines := w.fillMailboxes()
	w.post(busy, lines, w.updateOwnMarks())
	w.table.exchange.claimOutboxes(w.round+1, w.index, lines+1)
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
	x := &w.table.exchange
	boxes, links, sent := x.outboxes(w.round+1, w.index), w.gathered[w.mailed:], 0
	if x.workers == 2 {
		sent = sortForTwo(links, boxes[:x.boxWords], boxes[x.boxWords:])
	} else {
		sent = sortByOwner(links, boxes, x.workers)
	}
	w.mailed += sent
	w.work.Links += sent
	w.note(Mailed)
	return min(sent*5/4/x.workers+4, x.boxWords-1)/lineSlots + 1
}

// readMail scores what the others have sent in this round, as far as it is new.
func (w *worker) readMail() {
	x, links := &w.table.exchange, w.inbox.Items[:0]
	for from := range x.workers {
		if from != w.index {
			links = append(links, x.mail(w.round, from, w.index)...)
		}
	}
	w.note(ReadMail)
	w.scoreLinks(links)
}

// updateOwnMarks lets marks only fall, even if the queue was cut, or a worker could find new work after all were idle.
func (w *worker) updateOwnMarks() [markCount]float32 {
	for m, rank := range w.ranks {
		if score := w.queue.ScoreAt(rank); score < w.ownMarks[m] {
			w.ownMarks[m] = score
		}
	}
	return w.ownMarks
}
