package walk

import (
	"bytes"

	"annpar/core/vectors"
)

// Thousands of identical rows would fill a queue, and a walk would go through them all.
// So it expands no more duplicates of a vector than it can use.

// leastDuplicates are expanded in any case, since each has links that the others lack.
const leastDuplicates = 16

// passDuplicates marks the next candidates as expanded, as long as they are duplicates that the plan has no use for.
func (w *Walker) passDuplicates(p *plan) {
	q := &w.queue
	useful := max(leastDuplicates, 2*p.Depth, 2*p.K)
	for q.Cursor >= useful && q.Cursor < min(len(q.Entries), w.beam) {
		if !p.isSurplus(q.Entries[q.Cursor], q.Entries[q.Cursor-useful:q.Cursor]) {
			return
		}
		q.Entries[q.Cursor] |= vectors.Expanded
		q.Cursor++
	}
}

// isSurplus reports whether a candidate is a duplicate of the first of those before it, and those hold enough results.
func (p *plan) isSurplus(candidate vectors.Candidate, before []vectors.Candidate) bool {
	first := before[0]
	if candidate.Score() != first.Score() {
		return false
	}
	if !bytes.Equal(p.View.Bytes(candidate.Slot()), p.View.Bytes(first.Slot())) {
		return false
	}
	return !p.PostFilter || p.DepthOf(before, p.K) < len(before)
}
