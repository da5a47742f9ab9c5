package lists

import (
	"cmp"
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// A collector finds the k best rows of a table among candidates that come with lower bounds on their
// scores. It scores the most promising now and then, to tighten its bound, and at the end all that are still within it.
type collector struct {
	table    simd.Table
	query    *byte
	store    *store.Store // nil if every row is permitted
	mask     *store.Mask
	progress *parallel.Progress
	k        int
	bound    float32 // no result has a higher score
	floor    float32 // up to this score, it keeps more than k
	pending  buffer[Key]
	due      int         // how many may be pending
	found    buffer[Key] // with their true scores
	best     buffer[Key] // the k lowest of those; once there are k, a heap with the highest first
	err      error

	rows   [64]uint32
	scores [64]float32
}

func (c *collector) start(table simd.Table, query []float32, k int, bound float32) {
	c.table, c.query, c.k, c.bound, c.err, c.store = table, simd.Address(query), k, bound, nil, nil
	c.pending.items, c.found.items, c.best.items = c.pending.items[:0], c.found.items[:0], c.best.items[:0]
	c.due, c.floor = c.leastDue(), -store.Unbounded
}

func (c *collector) leastDue() int { return 2*min(c.k, 4096) + 32 }

func (c *collector) release() {
	c.pending.release()
	c.found.release()
	c.best.release()
}

// room reports whether some more keys can be appended to a buffer.
func (c *collector) room(keys *buffer[Key], more int) bool {
	if len(keys.items)+more > cap(keys.items) && c.err == nil {
		c.err = keys.reserve(more)
	}
	return c.err == nil
}

// allows reports whether the filter, if there is one, allows a slot. It may be newer than the search.
func (c *collector) allows(slot uint32) bool {
	return c.store == nil || int(slot) < c.store.Count && (!c.mask.Active || c.store.Permits(c.mask, slot))
}

// visible drops the slots that the search does not see, whose rows it must not touch.
func (c *collector) visible(slots []uint32) []uint32 {
	if c.store == nil || c.mask.Active || c.store.Live == c.store.Count {
		return slots
	}
	c.store.PrefetchRecords(slots)
	return slices.DeleteFunc(slots, func(slot uint32) bool { return !c.store.Visible(slot) })
}

// tighten scores the most promising candidates, and drops those that can no longer be results.
func (c *collector) tighten() {
	pending := c.pending.items
	n := min(max(c.k-len(c.best.items), c.k/2+3, len(pending)/8), len(pending))
	bringLeast(pending, n)
	for keys := range slices.Chunk(pending[:n], len(c.rows)) {
		for i, key := range keys {
			c.rows[i] = key.Number()
		}
		rows := c.visible(c.rows[:len(keys)])
		c.table.Score(c.query, rows, c.scores[:])
		if c.err = cmp.Or(c.err, c.progress.Err()); !c.accept(rows) {
			break
		}
	}
	c.pending.items = keepUpTo(pending[:copy(pending, pending[n:])], LastKey(c.bound))
	c.due = len(c.pending.items)*3/2 + c.leastDue()
}

// accept takes in some rows with the true scores in c.scores. It reports whether all is well.
func (c *collector) accept(rows []uint32) bool {
	if c.err == nil && len(c.best.items) < c.k {
		c.err = c.best.reserve(len(rows))
	}
	if !c.room(&c.found, len(rows)) {
		return false
	}
	for i, row := range rows {
		if score := c.scores[i]; score <= c.bound {
			key := NewKey(score, row)
			c.found.items = append(c.found.items, key)
			c.note(key)
		}
	}
	return true
}

func (c *collector) note(key Key) {
	if heap := c.best.items; len(heap) == c.k {
		siftDown(heap, 0, min(key, heap[0]))
	} else if c.best.items = append(heap, key); len(c.best.items) < c.k {
		return
	} else {
		for i := c.k/2 - 1; i >= 0; i-- {
			siftDown(c.best.items, i, c.best.items[i])
		}
	}
	c.bound = min(c.bound, max(c.best.items[0].Score(), c.floor))
}

func siftDown(heap []Key, place int, key Key) {
	for child := 2*place + 1; child < len(heap); place, child = child, 2*child+1 {
		if child += below(heap[child], heap[min(child+1, len(heap)-1)]); heap[child] <= key {
			break
		}
		heap[place] = heap[child]
	}
	heap[place] = key
}

// drain scores every candidate that could be a result.
func (c *collector) drain() {
	c.pending.items = keepUpTo(c.pending.items, LastKey(c.bound))
	for len(c.pending.items) > 0 && c.err == nil {
		c.tighten()
	}
	c.found.items = keepUpTo(c.found.items, LastKey(c.bound))
}

// takeScored takes in keys with true scores.
func (c *collector) takeScored(keys []Key) {
	for keys := range slices.Chunk(keys, len(c.rows)) {
		rows := c.rows[:0]
		for _, key := range keys {
			if slot := key.Number(); c.allows(slot) && c.store.Permits(c.mask, slot) {
				c.scores[len(rows)], rows = key.Score(), append(rows, slot)
			}
		}
		c.accept(rows)
	}
}

// takeBounded takes in keys with lower bounds.
func (c *collector) takeBounded(keys []Key) {
	if c.room(&c.pending, len(keys)) {
		for _, key := range keys {
			if c.allows(key.Number()) {
				c.pending.items = append(c.pending.items, key)
			}
		}
	}
}
