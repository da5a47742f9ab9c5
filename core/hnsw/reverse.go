package hnsw

import (
	"cmp"
	"iter"
	"slices"

	"annpar/core/arena"
	"annpar/core/graph"
)

// A request asks a target to link to a new node. From the highest bits down it
// holds the target, the source, and whether the link anchors the source.
type request uint64

func (r request) target() uint32 { return uint32(r >> 32) }
func (r request) source() uint32 { return uint32(r) >> 1 }
func (r request) anchors() bool  { return r&1 == 1 }

const (
	bucketCount = 256
	maxAnchored = 16
)

// bucketOf keeps runs of targets together, since they share neighbours.
func bucketOf(target uint32) int { return int(target / 64 % bucketCount) }

// reverseLinks are a batch's requests on one level, in buckets that share no target.
type reverseLinks struct {
	anchors  arena.Array[uint32] // of each node in the batch
	requests arena.Array[request]
	ends     [bucketCount]int
}

func (r *reverseLinks) reserve(batch, degree int) error {
	return cmp.Or(r.anchors.Scratch(batch), r.requests.Scratch(batch*(degree+1)))
}

func (r *reverseLinks) release() {
	r.anchors.Release()
	r.requests.Release()
}

// chooseAnchors enters a batch in the graph's shape. Each node is anchored by its
// nearest link that has room, or else by the node before it, for which every
// node keeps one place.
func (r *reverseLinks) chooseAnchors(g *graph.Graph, batch []uint32) {
	nodes, room := g.Nodes.Items, uint8(min(g.Degree/4, maxAnchored))
	for i, slot := range batch {
		anchor := uint32(graph.NoLink)
		if g.Linked > 0 {
			anchor = g.Latest
			links := g.Links(0, slot)
			if j := slices.IndexFunc(links, func(link uint32) bool { return nodes[link].Anchored < room }); j >= 0 {
				anchor = links[j]
			}
			nodes[anchor].Anchored++
		}
		if level := int(nodes[slot].Level); level > g.Top || g.Linked == 0 {
			g.Entry, g.Top = slot, level
		}
		r.anchors.Items[i], g.Latest = anchor, slot
		g.Linked++
	}
	// The counts were only tallies. linkBack raises them as it places the links.
	for _, anchor := range r.anchors.Items[:len(batch)] {
		if anchor != graph.NoLink {
			nodes[anchor].Anchored--
		}
	}
}

// each calls visit with every request of a batch on a level.
func (r *reverseLinks) each(g *graph.Graph, level int, batch []uint32, visit func(request)) {
	for i, slot := range batch {
		if int(g.Nodes.Items[slot].Level) < level {
			continue
		}
		anchor := uint32(graph.NoLink)
		if level == 0 {
			anchor = r.anchors.Items[i]
		}
		if anchor != graph.NoLink {
			visit(request(anchor)<<32 | request(slot)<<1 | 1)
		}
		for _, link := range g.Links(level, slot) {
			if link != anchor {
				visit(request(link)<<32 | request(slot)<<1)
			}
		}
	}
}

// collect sorts the requests on a level into buckets, and reports whether there are any.
func (r *reverseLinks) collect(g *graph.Graph, level int, batch []uint32) bool {
	clear(r.ends[:])
	r.each(g, level, batch, func(q request) { r.ends[bucketOf(q.target())]++ })
	total := 0
	for bucket, count := range r.ends {
		r.ends[bucket] = total
		total += count
	}
	r.each(g, level, batch, func(q request) {
		end := &r.ends[bucketOf(q.target())]
		r.requests.Items[*end] = q
		*end++
	})
	return total > 0
}

// byTarget yields a bucket's requests in runs of up to smallBatch with one target.
func (r *reverseLinks) byTarget(bucket int) iter.Seq2[uint32, []request] {
	return func(yield func(uint32, []request) bool) {
		requests := r.requests.Items[:r.ends[bucket]]
		if bucket > 0 {
			requests = requests[r.ends[bucket-1]:]
		}
		slices.Sort(requests)
		for len(requests) > 0 {
			target, n := requests[0].target(), 1
			for n < min(len(requests), smallBatch) && requests[n].target() == target {
				n++
			}
			if !yield(target, requests[:n]) {
				return
			}
			requests = requests[n:]
		}
	}
}
