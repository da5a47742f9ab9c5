package vectors

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Candidate is a score, a slot and a flag, packed by simd.Key so that candidates sort by score.
type Candidate uint64

const (
	// Expanded is the flag of a candidate whose neighbours have been visited.
	Expanded Candidate = 1
	// LastCandidate is above every other.
	LastCandidate Candidate = math.MaxUint64
)

// NewCandidate packs a slot and its score.
func NewCandidate(slot uint32, score float32) Candidate { return Candidate(simd.Key(slot, score)) }

// LastWithScore is above every candidate that has the score.
func LastWithScore(score float32) Candidate { return NewCandidate(0, score) | math.MaxUint32 }

// Slot is the candidate's slot.
func (c Candidate) Slot() uint32 { return uint32(c) >> 1 }

// Score is the candidate's score.
func (c Candidate) Score() float32 { return simd.KeyScore(uint64(c)) }

// UpTo is how many of some sorted candidates have at most a score.
func UpTo(candidates []Candidate, score float32) int {
	n, _ := slices.BinarySearch(candidates, LastWithScore(score))
	return n
}

// A Queue is the best candidates seen, in order. It is a sorted array, which takes in a batch at a time.
type Queue struct {
	Entries  []Candidate
	Capacity int
	Step     int // the most that it may be offered at a time
	Cursor   int // everything before it has been expanded

	Admitted []Candidate            // room for a step of candidates on their way in
	keys     arena.Array[Candidate] // for Entries, with room to overflow, and then for Admitted
	gaps     arena.Array[byte]      // scratch for simd.Merge
}

// Reset empties the queue. It will be offered up to step candidates at a time.
func (q *Queue) Reset(capacity, step int) error {
	q.Clear()
	return q.Resize(capacity, step)
}

// Resize is Reset that keeps the entries, which must fit.
func (q *Queue) Resize(capacity, step int) error {
	room := capacity + step + simd.KeySlack
	kept := len(q.Entries)
	if err := q.keys.Regrow(kept, room+step+simd.KeySlack); err != nil {
		return err
	}
	q.Entries = q.keys.Items[:kept:room]
	q.Admitted = q.keys.Items[room:]
	q.Capacity = capacity
	q.Step = step
	return q.gaps.Reserve(room/4 + 1)
}

// Release frees the queue's memory.
func (q *Queue) Release() {
	q.Entries = nil
	q.keys.Release()
	q.gaps.Release()
}

// Threshold is what a candidate must be below to get in.
func (q *Queue) Threshold() Candidate {
	if len(q.Entries) < q.Capacity {
		return LastCandidate
	}
	return q.Entries[len(q.Entries)-1]
}

// Cut drops most of the candidates above a ceiling. It goes a cache line at a time, so a few may stay.
func (q *Queue) Cut(ceiling Candidate) {
	const perLine = 8
	n := len(q.Entries)
	for n > perLine && q.Entries[n-perLine] > ceiling {
		n -= perLine
	}
	q.Entries = q.Entries[:n]
	q.Cursor = min(q.Cursor, n)
}

// Pick marks up to n unexpanded candidates as expanded and appends their slots
// to picks. It looks at the first beam candidates, as far as bound.
func (q *Queue) Pick(picks []uint32, n, beam int, bound Candidate) []uint32 {
	entries := q.Entries[:min(beam, len(q.Entries))]
	start := len(picks)
	out := picks[start : start+n]
	count := 0
	i := q.Cursor
	for ; i < len(entries) && count < n && entries[i] <= bound; i++ {
		entry := entries[i]
		out[count] = entry.Slot()
		count += int(^entry & Expanded) // with no branch: the next overwrites one that was expanded
		entries[i] = entry | Expanded
	}
	q.Cursor = i
	return picks[:start+count]
}

// Peek writes the slots that Pick would choose next to out, and returns them.
func (q *Queue) Peek(out []uint32, beam int) []uint32 {
	entries := q.Entries[:min(beam, len(q.Entries))]
	count := 0
	for i := q.Cursor; i < len(entries) && count < len(out); i++ {
		out[count] = entries[i].Slot()
		count += int(^entries[i] & Expanded)
	}
	return out[:count]
}

// Offer merges in the slots whose scores are good enough and below ceiling. It returns the update position.
func (q *Queue) Offer(slots []uint32, scores []float32, ceiling Candidate) int {
	limit := min(q.Threshold(), ceiling).Score()
	return q.Merge(simd.Admit(slots, scores, limit, q.Admitted))
}

// ScoreAt is the score of the n-th candidate, counted from 1. It is unbounded if there are fewer.
func (q *Queue) ScoreAt(n int) float32 {
	if n > len(q.Entries) {
		return store.Unbounded
	}
	return q.Entries[n-1].Score()
}

// With more new candidates than this, moving the queue for each part of them would cost more than a sort.
const mostMergedInParts = 16 * simd.MergeMost

// Merge takes in up to a step of new, distinct candidates. It returns the update
// position: the place of the best new one, or else the capacity.
func (q *Queue) Merge(fresh []Candidate) int {
	position := q.Capacity
	for len(fresh) > 0 {
		n := len(fresh)
		if n > mostMergedInParts {
			position = min(position, simd.MergeAny(q.Entries, fresh))
		} else {
			n = min(n, simd.MergeMost)
			position = min(position, simd.Merge(q.Entries, fresh[:n], q.gaps.Items))
		}
		q.Entries = q.Entries[:min(len(q.Entries)+n, q.Capacity)]
		fresh = fresh[n:]
	}
	q.Cursor = min(q.Cursor, position)
	return position
}

// Absorb merges in any number of new, distinct candidates.
func (q *Queue) Absorb(candidates []Candidate) {
	for part := range slices.Chunk(candidates, q.Step) {
		q.Merge(append(q.Admitted[:0], part...))
	}
}

// Clear empties the queue.
func (q *Queue) Clear() {
	q.Entries = q.Entries[:0]
	q.Cursor = 0
}

// Reopen makes every candidate unexpanded again.
func (q *Queue) Reopen() {
	for i := range q.Entries {
		q.Entries[i] &^= Expanded
	}
	q.Cursor = 0
}
