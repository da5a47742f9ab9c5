package walk

import (
	"bytes"

	"annpar/core/vectors"
)

// Thousands of identical rows would fill a queue, and a walk would go through them all.
// So it expands no more copies of a vector than it can use.

// leastCopies are expanded in any case, since each has links that the others lack.
const leastCopies = 16

// passCopies passes over the next candidates, as long as they are copies that the plan has no use for.
func (w *Walker) passCopies(p *plan) {
	q, most := &w.queue, max(leastCopies, 2*p.Depth, 2*p.K)
	for q.Cursor >= most && q.Cursor < min(len(q.Entries), w.beam) {
		if !p.isSurplus(q.Entries[q.Cursor], q.Entries[q.Cursor-most:q.Cursor]) {
			return
		}
		q.Entries[q.Cursor] |= vectors.Expanded
		q.Cursor++
	}
}

// isSurplus reports whether a candidate is a copy of the first of those before it, which hold enough results.
func (p *plan) isSurplus(candidate vectors.Candidate, before []vectors.Candidate) bool {
	first := before[0]
	if candidate.Score() != first.Score() || !bytes.Equal(p.View.Bytes(candidate.Slot()), p.View.Bytes(first.Slot())) {
		return false
	}
	return !p.PostFilter || p.DepthOf(before, p.K) < len(before)
}
