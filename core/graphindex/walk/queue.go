package walk

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Candidate is a simd.Key, whose flag says that it has been expanded.
type Candidate uint64

const (
	expanded      Candidate = 1
	lastCandidate Candidate = math.MaxUint64
)

// NewCandidate packs a slot and its score.
func NewCandidate(slot uint32, score float32) Candidate { return Candidate(simd.Key(slot, score)) }

// lastWithScore is above every candidate that has the score.
func lastWithScore(score float32) Candidate { return NewCandidate(0, score) | math.MaxUint32 }

func (c Candidate) Slot() uint32 { return uint32(c) >> 1 }

func (c Candidate) Score() float32 {
	ordered := uint32(c >> 32)
	return math.Float32frombits(ordered ^ (uint32(int32(^ordered)>>31) | 1<<31))
}

// A queue is the best candidates seen, in order.
type queue struct {
	entries  []Candidate
	capacity int
	step     int // the most that it may be offered at a time
	cursor   int // everything before it has been expanded

	admitted []Candidate
	keys     arena.Array[Candidate] // for entries, with room to overflow, and then for admitted
	gaps     arena.Array[byte]
}

// reset empties the queue. It will be offered up to step candidates at a time.
func (q *queue) reset(capacity, step int) error {
	q.clear()
	return q.resize(capacity, step)
}

// resize is reset that keeps the entries, which must fit.
func (q *queue) resize(capacity, step int) error {
	room, kept := capacity+step+simd.KeySlack, len(q.entries)
	if err := regrow(&q.keys, kept, room+step+simd.KeySlack); err != nil {
		return err
	}
	q.entries, q.admitted = q.keys.Items[:kept:room], q.keys.Items[room:]
	q.capacity, q.step = capacity, step
	return q.gaps.Reserve(room/4 + 1)
}

func (q *queue) release() {
	q.entries = nil
	q.keys.Release()
	q.gaps.Release()
}

// threshold is what a candidate must be below to get in.
func (q *queue) threshold() Candidate {
	if len(q.entries) < q.capacity {
		return lastCandidate
	}
	return q.entries[len(q.entries)-1]
}

// cut drops most of the candidates above a ceiling.
func (q *queue) cut(ceiling Candidate) {
	n := len(q.entries)
	for n > 8 && q.entries[n-8] > ceiling {
		n -= 8
	}
	q.entries, q.cursor = q.entries[:n], min(q.cursor, n)
}

// pick marks up to n unexpanded candidates as expanded and appends their slots
// to picks. It looks at the first beam candidates, as far as bound.
func (q *queue) pick(picks []uint32, n, beam int, bound Candidate) []uint32 {
	entries := q.entries[:min(beam, len(q.entries))]
	start := len(picks)
	out := picks[start : start+n]
	i, count := q.cursor, 0
	for ; i < len(entries) && count < n && entries[i] <= bound; i++ {
		entry := entries[i]
		out[count] = entry.Slot()
		count += int(^entry & expanded) // with no branch: the next overwrites one that was expanded
		entries[i] = entry | expanded
	}
	q.cursor = i
	return picks[:start+count]
}

// peek writes the slots that pick would choose next to out, and returns them.
func (q *queue) peek(out []uint32, beam int) []uint32 {
	entries, count := q.entries[:min(beam, len(q.entries))], 0
	for i := q.cursor; i < len(entries) && count < len(out); i++ {
		out[count] = entries[i].Slot()
		count += int(^entries[i] & expanded)
	}
	return out[:count]
}

// offer merges in the slots whose scores are good enough and below ceiling. It returns the update position.
func (q *queue) offer(slots []uint32, scores []float32, ceiling Candidate) int {
	return q.merge(simd.Admit(slots, scores, min(q.threshold(), ceiling).Score(), q.admitted))
}

// scoreAt is the score of the n-th candidate.
func (q *queue) scoreAt(n int) float32 {
	if n > len(q.entries) {
		return store.Unbounded
	}
	return q.entries[n-1].Score()
}

// merge takes in up to a step of new, distinct candidates. It returns the update
// position: the place of the best new one, or else the capacity.
func (q *queue) merge(fresh []Candidate) int {
	position := q.capacity
	for len(fresh) > 0 {
		n := len(fresh)
		if n > 16*simd.MergeMost { // moving the queue for each part would cost more than a sort
			position = min(position, simd.MergeAny(q.entries, fresh))
		} else {
			n = min(n, simd.MergeMost)
			position = min(position, simd.Merge(q.entries, fresh[:n], q.gaps.Items))
		}
		q.entries, fresh = q.entries[:min(len(q.entries)+n, q.capacity)], fresh[n:]
	}
	q.cursor = min(q.cursor, position)
	return position
}

// absorb merges in any number of new, distinct candidates.
func (q *queue) absorb(candidates []Candidate) {
	for part := range slices.Chunk(candidates, q.step) {
		q.merge(append(q.admitted[:0], part...))
	}
}

// clear empties the queue.
func (q *queue) clear() { q.entries, q.cursor = q.entries[:0], 0 }

// reopen makes every candidate unexpanded again.
func (q *queue) reopen() {
	for i := range q.entries {
		q.entries[i] &^= expanded
	}
	q.cursor = 0
}
