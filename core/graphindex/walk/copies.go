package walk

import "bytes"

// Thousands of identical rows would fill a queue, and a walk would go through them all.
// So it expands no more copies of a vector than it can use.

// leastCopies are expanded in any case, since each has links that the others lack.
const leastCopies = 16

// passCopies passes over the next candidates, as long as they are copies that the plan has no use for.
func (w *Walker) passCopies(p *plan) {
	q, most := &w.queue, max(leastCopies, 2*p.Depth, 2*p.K)
	for q.cursor >= most && q.cursor < min(len(q.entries), w.beam) {
		if !p.isSurplus(q.entries[q.cursor], q.entries[q.cursor-most:q.cursor]) {
			return
		}
		q.entries[q.cursor] |= expanded
		q.cursor++
	}
}

// isSurplus reports whether a candidate is a copy of the first of those before it, which hold enough results.
func (p *plan) isSurplus(candidate Candidate, before []Candidate) bool {
	first := before[0]
	if candidate.Score() != first.Score() || !bytes.Equal(p.View.Bytes(candidate.Slot()), p.View.Bytes(first.Slot())) {
		return false
	}
	return !p.sieves || p.depthOf(before, p.K) < len(before)
}
