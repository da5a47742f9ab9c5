package build

import (
	"cmp"
	"iter"
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
)

// A request asks a target to link to a new node. From the highest bits down it
// holds the target, the source, and whether the link anchors the source.
type request uint64

func newRequest(target, source uint32) request { return request(target)<<32 | request(source)<<1 }

func (r request) target() uint32 { return uint32(r >> 32) }
func (r request) source() uint32 { return uint32(r) >> 1 }
func (r request) anchors() bool  { return r&1 == 1 }

const bucketCount = 256

// bucketOf keeps runs of targets together, since they share neighbours.
func bucketOf(target uint32) int { return int(target / 64 % bucketCount) }

// reverseLinks are a batch's requests on one level, in buckets that share no target.
type reverseLinks struct {
	anchors  arena.Array[uint32] // of each node in the batch
	requests arena.Array[request]
	ends     [bucketCount]int
	filled   []int // the buckets that have requests
}

func (r *reverseLinks) reserve(batch, degree int) error {
	return cmp.Or(r.anchors.Reserve(batch), r.requests.Reserve(batch*(degree+1)))
}

func (r *reverseLinks) release() {
	r.anchors.Release()
	r.requests.Release()
}

// A requestSource calls visit with each of some requests, as often as it is asked to.
type requestSource func(visit func(request))

// of are the requests of a batch of new nodes on a level.
func (r *reverseLinks) of(g *graph.Graph, level int, batch []uint32) requestSource {
	return func(visit func(request)) { r.each(g, level, batch, visit) }
}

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
			visit(newRequest(anchor, slot) | 1)
		}
		links := g.Links(level, slot)
		if level == 0 && g.Nodes.Items[slot].Copy {
			links = links[1:]
		}
		for _, link := range links {
			if link != anchor {
				visit(newRequest(link, slot))
			}
		}
	}
}

// collect sorts requests into buckets.
func (r *reverseLinks) collect(each requestSource) {
	clear(r.ends[:])
	each(func(q request) { r.ends[bucketOf(q.target())]++ })
	total := 0
	r.filled = r.filled[:0]
	for bucket, count := range r.ends {
		r.ends[bucket] = total
		if total += count; count > 0 {
			r.filled = append(r.filled, bucket)
		}
	}
	each(func(q request) {
		end := &r.ends[bucketOf(q.target())]
		r.requests.Items[*end] = q
		*end++
	})
}

// byTarget yields a bucket's requests in runs of up to SmallBatch with one target.
func (r *reverseLinks) byTarget(bucket int) iter.Seq2[uint32, []request] {
	return func(yield func(uint32, []request) bool) {
		requests := r.requests.Items[:r.ends[bucket]]
		if bucket > 0 {
			requests = requests[r.ends[bucket-1]:]
		}
		slices.Sort(requests)
		for len(requests) > 0 {
			target, n := requests[0].target(), 1
			for n < min(len(requests), SmallBatch) && requests[n].target() == target {
				n++
			}
			if !yield(target, requests[:n]) {
				return
			}
			requests = requests[n:]
		}
	}
}
