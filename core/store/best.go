package store

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/parallel"
)

// A Hit is a neighbour with its exact score.
type Hit struct {
	Score float32
	ID    int64
}

func (h Hit) before(other Hit) bool {
	return h.Score < other.Score || h.Score == other.Score && h.ID < other.ID
}

// Best keeps the k best hits offered to it, by score and then id. It gathers
// hits unsorted, and cuts them back to k whenever its buffer is full.
type Best struct {
	buffer   arena.Array[Hit]
	hits     []Hit // the used part of the buffer
	k        int
	progress *parallel.Progress
	worst    Hit // the k-th, as of the last cut
}

// Unbounded is the score above all others.
var Unbounded = float32(math.Inf(1))

// Reset empties the collection. It will take no hit with a score above bound.
// Once progress is cancelled, it no longer keeps its hits in order.
func (b *Best) Reset(k int, bound float32, progress *parallel.Progress) error {
	b.progress = progress
	room := 2*k + 16
	if err := b.buffer.Reserve(room); err != nil {
		return err
	}
	b.hits = b.buffer.Items[:0:room]
	b.k = k
	b.worst = Hit{Score: bound, ID: math.MaxInt64}
	return nil
}

// Release frees the collection's memory.
func (b *Best) Release() { b.buffer.Release() }

// Bound is the highest score that can still be among the best.
func (b *Best) Bound() float32 { return b.worst.Score }

// Offer considers some visible slots with the given scores.
func (b *Best) Offer(slots []uint32, scores []float32, records []Record) {
	for i, score := range scores[:len(slots)] {
		if score <= b.worst.Score {
			b.add(Hit{score, records[slots[i]].ID})
		}
	}
}

func (b *Best) add(hit Hit) {
	if b.worst.before(hit) {
		return
	}
	b.hits = append(b.hits, hit)
	if len(b.hits) == cap(b.hits) {
		selectHit(b.hits, b.k-1)
		b.cut()
	}
}

// Settle returns the best hits so far, in order.
func (b *Best) Settle() []Hit {
	sortHits(b.hits, b.progress)
	b.cut()
	return b.hits
}

// cut drops all hits but the first k. The k-th best must be in its place.
func (b *Best) cut() {
	if len(b.hits) >= b.k {
		b.hits = b.hits[:b.k]
		b.worst = b.hits[b.k-1]
	}
}

// Merge takes in the hits of another collection with the same k.
func (b *Best) Merge(other *Best) {
	mine := len(b.Settle())
	theirs := other.Settle()
	// Merging from the back needs no second buffer.
	b.hits = b.hits[:mine+len(theirs)]
	for len(theirs) > 0 {
		place := mine + len(theirs) - 1
		theirLast := theirs[len(theirs)-1]
		if mine > 0 && theirLast.before(b.hits[mine-1]) {
			mine--
			b.hits[place] = b.hits[mine]
		} else {
			b.hits[place] = theirLast
			theirs = theirs[:len(theirs)-1]
		}
	}
	b.cut()
}

// selectHit is quickselect. It puts the hit of a rank in its place, with the better ones before it.
func selectHit(hits []Hit, rank int) {
	low, high := 0, len(hits)-1
	for round := uint64(1); low < high; round++ {
		pivot := hits[low+int(Mix(round)%uint64(high-low+1))]
		i, j := low, high
		for i <= j {
			for hits[i].before(pivot) {
				i++
			}
			for pivot.before(hits[j]) {
				j--
			}
			if i <= j {
				hits[i], hits[j] = hits[j], hits[i]
				i++
				j--
			}
		}
		if j < rank {
			low = i
		}
		if rank < i {
			high = j
		}
	}
}

// sortHits is an insertion sort, because reranked candidates arrive nearly in
// order. It hands over to a general sort when they turn out not to.
func sortHits(hits []Hit, progress *parallel.Progress) {
	const movesPerHit = 32
	movesLeft := 0
	for i := 1; i < len(hits); i++ {
		hit := hits[i]
		place := i
		for ; place > 0 && hit.before(hits[place-1]); place-- {
			hits[place] = hits[place-1]
		}
		hits[place] = hit
		movesLeft += movesPerHit - (i - place)
		if movesLeft < 0 {
			sortUntilCancelled(hits, progress)
			return
		}
	}
}

func sortUntilCancelled(hits []Hit, progress *parallel.Progress) {
	slices.SortFunc(hits, func(a, b Hit) int {
		if progress.Err() != nil {
			return 0 // Once all hits seem equal, the sort soon ends.
		}
		if a.before(b) {
			return -1
		}
		return 1
	})
}
