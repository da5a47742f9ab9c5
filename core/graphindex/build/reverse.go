package build

import (
	"iter"
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
)

// The nodes of a batch ask their neighbours to link back. Many may ask the same one. So the requests are
// sorted into buckets by their targets, and a thread that has a bucket is alone in changing those lists.

// A linkRequest asks a target to link to a source, which is a new node. From the highest bits down it
// holds the target, the source, and whether the link is to be the source's anchor.
type linkRequest uint64

const anchorFlag linkRequest = 1

func newLinkRequest(target, source uint32) linkRequest {
	return linkRequest(target)<<32 | linkRequest(source)<<1
}

func (r linkRequest) target() uint32 { return uint32(r >> 32) }
func (r linkRequest) source() uint32 { return uint32(r) >> 1 }
func (r linkRequest) isAnchor() bool { return r&anchorFlag != 0 }

const (
	bucketCount = 256
	// So many targets in a row go to one bucket, since they share neighbours.
	bucketRun = 64
)

func bucketOf(target uint32) int { return int(target / bucketRun % bucketCount) }

// reverseLinks are a batch's requests on one level, in buckets that share no target.
type reverseLinks struct {
	parents  arena.Array[uint32] // the node that is to anchor each one in the batch, or NoLink
	requests arena.Array[linkRequest]
	ends     [bucketCount]int // of each bucket, in requests
	filled   []int            // the buckets that have requests
}

func (r *reverseLinks) reserve(batch, degree int) error {
	if err := r.parents.Reserve(batch); err != nil {
		return err
	}
	return r.requests.Reserve(batch * (degree + 1))
}

func (r *reverseLinks) release() {
	r.parents.Release()
	r.requests.Release()
}

// A requestSource calls visit with each of some requests, as often as it is asked to.
type requestSource func(visit func(linkRequest))

// requestsOf are those of a batch of new nodes on a level.
func (r *reverseLinks) requestsOf(g *graph.Graph, level int, batch []uint32) requestSource {
	return func(visit func(linkRequest)) { r.visitRequests(g, level, batch, visit) }
}

func (r *reverseLinks) visitRequests(g *graph.Graph, level int, batch []uint32, visit func(linkRequest)) {
	for i, slot := range batch {
		node := &g.Nodes.Items[slot]
		if int(node.Level) < level {
			continue
		}
		links := g.Links(level, slot)
		parent := uint32(graph.NoLink)
		if level == 0 {
			parent = r.parents.Items[i]
			if node.Duplicate { // Its first link is to another duplicate, which links back only if it is the parent.
				links = links[1:]
			}
		}
		if parent != graph.NoLink {
			visit(newLinkRequest(parent, slot) | anchorFlag)
		}
		for _, link := range links {
			if link != parent {
				visit(newLinkRequest(link, slot))
			}
		}
	}
}

// collect puts requests into their buckets, by a counting sort.
func (r *reverseLinks) collect(each requestSource) {
	clear(r.ends[:])
	each(func(request linkRequest) { r.ends[bucketOf(request.target())]++ })
	total := 0
	r.filled = r.filled[:0]
	for bucket, count := range r.ends {
		r.ends[bucket] = total // The bucket is empty as yet, so it ends where it starts.
		total += count
		if count > 0 {
			r.filled = append(r.filled, bucket)
		}
	}
	each(func(request linkRequest) {
		end := &r.ends[bucketOf(request.target())]
		r.requests.Items[*end] = request
		*end++
	})
}

// byTarget yields a bucket's requests in runs of up to SmallBatch with one target.
func (r *reverseLinks) byTarget(bucket int) iter.Seq2[uint32, []linkRequest] {
	return func(yield func(uint32, []linkRequest) bool) {
		requests := r.requests.Items[:r.ends[bucket]]
		if bucket > 0 {
			requests = requests[r.ends[bucket-1]:]
		}
		slices.Sort(requests)
		for len(requests) > 0 {
			target := requests[0].target()
			n := 1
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
