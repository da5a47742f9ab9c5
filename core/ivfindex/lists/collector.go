package lists

import (
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// rerankBatch is how many rows are scored exactly in one call of a kernel.
const rerankBatch = 64

// A collector finds the k best rows, of the vectors or of the centroids, among candidates that come with lower bounds on
// their scores. Now and then it reranks the most promising, which lowers its ceiling, and drops those above that.
// At the end it reranks all that are left. After its first error it takes in nothing more.
type collector struct {
	scorer   simd.Table
	query    *byte
	store    *store.Store // nil if every row is permitted
	mask     *store.Mask
	progress *parallel.Progress
	k        int
	ceiling  float32     // no result has a higher score
	floor    float32     // the ceiling falls no lower, so all rows up to this score are kept even if they are more than k
	pending  buffer[Key] // the candidates, with their lower bounds
	due      int         // it is time to tighten when so many are pending
	found    buffer[Key] // the reranked rows, with their true scores
	best     buffer[Key] // the k lowest of those; once there are k, a heap with the highest first
	err      error

	rows   [rerankBatch]uint32
	scores [rerankBatch]float32
}

// start empties the collector, which permits every row until it is given a store.
func (c *collector) start(scorer simd.Table, query []float32, k int, ceiling float32) {
	c.scorer = scorer
	c.query = simd.Address(query)
	c.store = nil
	c.k = k
	c.ceiling = ceiling
	c.floor = -store.Unbounded
	c.due = c.leastDue()
	c.err = nil
	c.pending.clear()
	c.found.clear()
	c.best.clear()
}

// leastDue is the fewest candidates that are worth choosing the most promising from.
func (c *collector) leastDue() int {
	const mostK, spare = 4096, 32
	return 2*min(c.k, mostK) + spare
}

func (c *collector) release() {
	c.pending.release()
	c.found.release()
	c.best.release()
}

// limit is the highest key that can still become a result.
func (c *collector) limit() Key { return LastKey(c.ceiling) }

// makeRoom makes room to append some more keys to a buffer, and reports whether all is well.
func (c *collector) makeRoom(keys *buffer[Key], more int) bool {
	if len(keys.items)+more > cap(keys.items) && c.err == nil {
		c.err = keys.reserve(more)
	}
	return c.err == nil
}

// noteCancel makes it an error if the caller has cancelled the search.
func (c *collector) noteCancel() {
	if c.err == nil {
		c.err = c.progress.Err()
	}
}

// allows reports whether a slot is worth keeping as a candidate.
// An entry may be erased or newer than the search, and its slot is then past the store's last.
// It is one expression so that the compiler inlines it into the scan.
func (c *collector) allows(slot uint32) bool {
	return c.store == nil ||
		int(slot) < c.store.Count && (!c.mask.Active || c.store.Permits(c.mask, slot))
}

// visible drops the slots that the search does not see, whose rows it must not touch. allows has done that under a filter.
func (c *collector) visible(slots []uint32) []uint32 {
	if c.store == nil || c.mask.Active || c.store.Live == c.store.Count {
		return slots
	}
	c.store.PrefetchRecords(slots)
	return slices.DeleteFunc(slots, func(slot uint32) bool { return !c.store.Visible(slot) })
}

// tighten reranks the most promising candidates, and drops those that can no longer be results.
func (c *collector) tighten() {
	// It takes enough to have k results, to replace about half of those, and to get through a long queue.
	lacking := c.k - len(c.best.items)
	n := max(lacking, c.k/2+3, len(c.pending.items)/8)
	n = min(n, len(c.pending.items))
	bringLeast(c.pending.items, n)
	c.rerank(c.pending.items[:n])
	c.pending.dropFirst(n)
	c.pending.items = keepUpTo(c.pending.items, c.limit())
	c.due = len(c.pending.items)*3/2 + c.leastDue()
}

// rerank scores some candidates exactly.
func (c *collector) rerank(candidates []Key) {
	for keys := range slices.Chunk(candidates, rerankBatch) {
		for i, key := range keys {
			c.rows[i] = key.Number()
		}
		rows := c.visible(c.rows[:len(keys)])
		c.scorer.Score(c.query, rows, c.scores[:])
		c.noteCancel()
		c.accept(rows)
		if c.err != nil {
			return
		}
	}
}

// accept takes in some rows, whose true scores are in c.scores.
func (c *collector) accept(rows []uint32) {
	if len(c.best.items) < c.k && !c.makeRoom(&c.best, len(rows)) {
		return
	}
	if !c.makeRoom(&c.found, len(rows)) {
		return
	}
	for i, row := range rows {
		if score := c.scores[i]; score <= c.ceiling {
			key := NewKey(score, row)
			c.found.items = append(c.found.items, key)
			c.updateBest(key)
		}
	}
}

// updateBest keeps a key if it is among the k lowest. Once there are k, the highest of them is the ceiling.
func (c *collector) updateBest(key Key) {
	if len(c.best.items) == c.k {
		siftDown(c.best.items, 0, min(key, c.best.items[0]))
	} else {
		c.best.items = append(c.best.items, key)
		if len(c.best.items) < c.k {
			return
		}
		heapify(c.best.items)
	}
	c.ceiling = min(c.ceiling, max(c.best.items[0].Score(), c.floor))
}

func heapify(keys []Key) {
	for i := len(keys)/2 - 1; i >= 0; i-- {
		siftDown(keys, i, keys[i])
	}
}

// siftDown replaces the key at a place of a max-heap by one that may belong further down.
func siftDown(heap []Key, place int, key Key) {
	for child := 2*place + 1; child < len(heap); child = 2*place + 1 {
		sibling := min(child+1, len(heap)-1)
		child += below(heap[child], heap[sibling])
		if heap[child] <= key {
			break
		}
		heap[place] = heap[child]
		place = child
	}
	heap[place] = key
}

// drain reranks every candidate that could be a result. found then has the results, and any that tie with the last.
func (c *collector) drain() {
	c.pending.items = keepUpTo(c.pending.items, c.limit())
	for len(c.pending.items) > 0 && c.err == nil {
		c.tighten()
	}
	c.found.items = keepUpTo(c.found.items, c.limit())
}

// takeScored takes in keys of slots with their true scores.
func (c *collector) takeScored(scored []Key) {
	for keys := range slices.Chunk(scored, rerankBatch) {
		rows := c.rows[:0]
		for _, key := range keys {
			if slot := key.Number(); c.allows(slot) && c.store.Permits(c.mask, slot) {
				c.scores[len(rows)] = key.Score()
				rows = append(rows, slot)
			}
		}
		c.accept(rows)
	}
}

// takeBounded takes in keys of slots with lower bounds on their scores.
func (c *collector) takeBounded(keys []Key) {
	if !c.makeRoom(&c.pending, len(keys)) {
		return
	}
	for _, key := range keys {
		if c.allows(key.Number()) {
			c.pending.items = append(c.pending.items, key)
		}
	}
}
