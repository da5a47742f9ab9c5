package search

import (
	"math"
	"math/bits"
	"slices"

	"annpar/core/store"
)

// A Candidate packs a score, a slot and an "expanded" flag, from the highest
// bits down, so that candidates compare as integers.
type Candidate uint64

const (
	expanded      Candidate = 1
	lastCandidate Candidate = math.MaxUint64
)

// NewCandidate packs a slot and its score.
func NewCandidate(slot uint32, score float32) Candidate {
	raw := math.Float32bits(score)
	ordered := raw ^ (uint32(int32(raw)>>31) | 1<<31)
	return Candidate(ordered)<<32 | Candidate(slot)<<1
}

// lastWithScore is above every candidate that has the score.
func lastWithScore(score float32) Candidate { return NewCandidate(0, score) | math.MaxUint32 }

func (c Candidate) Slot() uint32 { return uint32(c) >> 1 }

func (c Candidate) Score() float32 {
	ordered := uint32(c >> 32)
	return math.Float32frombits(ordered ^ (uint32(int32(^ordered)>>31) | 1<<31))
}

// below is 1 if a < b and else 0, without a branch.
func below(a, b Candidate) int {
	_, borrow := bits.Sub64(uint64(a), uint64(b), 0)
	return int(borrow)
}

// A queue is the best candidates seen, in order. Its capacity is that of entries.
type queue struct {
	entries []Candidate
	cursor  int // everything before it has been expanded
}

// threshold is what a candidate must be below to get in.
func (q *queue) threshold() Candidate {
	if len(q.entries) < cap(q.entries) {
		return lastCandidate
	}
	return q.entries[len(q.entries)-1]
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
func (q *queue) offer(slots []uint32, scores []float32, ceiling Candidate, scratch []Candidate) int {
	scores, scratch = scores[:len(slots)], scratch[:len(slots)]
	threshold, n := min(q.threshold(), ceiling), 0
	for i, slot := range slots {
		candidate := NewCandidate(slot, scores[i])
		scratch[n] = candidate
		n += below(candidate, threshold)
	}
	if n == 0 {
		return cap(q.entries)
	}
	return q.merge(scratch[:n])
}

// scoreAt is the score of the n-th candidate.
func (q *queue) scoreAt(n int) float32 {
	if n > len(q.entries) {
		return store.Unbounded
	}
	return q.entries[n-1].Score()
}

// mergeGroup is how many new candidates are placed side by side.
const mergeGroup = 32

// merge takes in new, distinct candidates, moving each old one at most once. It
// returns the update position: the place of the best new one, or else the capacity.
func (q *queue) merge(fresh []Candidate) int {
	var sorted [mergeGroup]Candidate
	if len(fresh) > mergeGroup {
		slices.Sort(fresh)
	} else {
		fresh = sortByCounting(fresh, &sorted)
	}
	capacity := cap(q.entries)
	old, position := len(q.entries), capacity
	entries := q.entries[:min(old+len(fresh), capacity)]
	for end := len(fresh); end > 0; end -= mergeGroup {
		start := max(end-mergeGroup, 0)
		var places [mergeGroup]int32
		rankAll(entries[:old], fresh[start:end], places[:])
		for i := end - 1; i >= start; i-- {
			place := int(places[i-start])
			if place+i < capacity {
				position = place + i
				copy(entries[position+1:], entries[place:old])
				entries[position] = fresh[i]
			}
			old = place
		}
	}
	q.entries, q.cursor = entries, min(q.cursor, position)
	return position
}

// sortByCounting sorts a few distinct candidates with no branch to mispredict.
func sortByCounting(candidates []Candidate, sorted *[mergeGroup]Candidate) []Candidate {
	for _, candidate := range candidates {
		place := 0
		for _, other := range candidates {
			place += below(other, candidate)
		}
		sorted[place%mergeGroup] = candidate
	}
	return sorted[:len(candidates)]
}

// rankAll adds to each of ranks how many of sorted are below its candidate. The
// binary searches advance together, so none waits for its last load.
func rankAll(sorted, candidates []Candidate, ranks []int32) {
	ranks = ranks[:len(candidates)]
	for n := int32(len(sorted)); n > 0; n /= 2 {
		for i, candidate := range candidates {
			ranks[i] += (n - n/2) & -int32(below(sorted[ranks[i]+n/2], candidate))
		}
	}
}

// reopen makes every candidate unexpanded again.
func (q *queue) reopen() {
	for i := range q.entries {
		q.entries[i] &^= expanded
	}
	q.cursor = 0
}
