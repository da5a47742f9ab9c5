package lists

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Request is what the queries of one call have in common.
type Request struct {
	Store     *store.Store
	Mask      *store.Mask // the filter, which must not be in the form of a list of slots
	K         int
	MaxScore  float32 // no result has a higher score
	HasRadius bool    // whether all within MaxScore are wanted
	// Wanted is how many of the K the caller wants, if the search is to be judged by its Confidence, and else 0.
	Wanted int
	// A product code's bound lies this many standard deviations below its estimate.
	Sigmas  float64
	Workers int // how many threads may share a scan on the CPU, the caller included
	*parallel.Progress
}

// IsJudged reports whether a search's Confidence decides when it ends.
func (r *Request) IsJudged() bool { return r.Wanted > 0 }

// A Query is one search under way, and its working memory.
// After Start it goes in rounds: each probes some more lists, and ends with Hits.
type Query struct {
	Request
	Model   *Model
	Vector  []float32 // as made by Metric.PrepareQuery
	Rotated []float32 // the same after the rotation, for product codes
	Length  float64   // of the Vector

	Probes           int     // how many lists it scans, besides the outliers
	NeededConfidence float64 // at which it may stop; 0 until its first round has shown that

	order   buffer[Key]         // the lists in the order of scanning: the outliers under inner product, and then the best
	scanned int                 // how many of those earlier rounds have scanned
	rankOf  arena.Array[uint32] // the rank of each list that it has scanned
	reader  reader              // of the lists
	ranker  reader              // of the centroids
	scan    *sharedScan
	hits    store.Best

	middleList uint32 // of the middle result by rank, as of the last Confidence; None before that
	residual   store.Buffer
}

// Start begins a search. It fails for a vector that cannot be scored.
func (q *Query) Start(r *Request, m *Model, vector []float32) error {
	q.Request = *r
	q.Model = m
	q.Probes = 0
	q.NeededConfidence = 0
	q.scanned = 0
	q.middleList = None
	q.Vector = resized(q.Vector, m.Width)
	q.Rotated = resized(q.Rotated, m.Width)
	if err := m.Metric.PrepareQuery(q.Vector, vector); err != nil {
		return err
	}
	q.Length, _ = simd.Scale(q.Vector, 1, q.Rotated)
	if m.HasProductCodes() {
		m.Rotation.Apply(q.Rotated)
	}
	q.startReader(&q.reader)
	return nil
}

// resized is a row of a width with any content, in the same memory if that is large enough.
func resized(row []float32, width int) []float32 { return slices.Grow(row[:0], width)[:width] }

// startReader readies a reader to collect the query's results.
func (q *Query) startReader(r *reader) {
	if q.IsJudged() && q.MaxScore < store.Unbounded {
		// There may be too few within MaxScore to judge by, so it keeps the nearest few wherever they lie.
		r.start(q.Store.Table(), q.Vector, MinJudged, store.Unbounded)
		r.floor = q.MaxScore
	} else {
		r.start(q.Store.Table(), q.Vector, q.K, q.MaxScore)
	}
	r.store = q.Store
	r.mask = q.Mask
	r.progress = q.Progress
}

// setProbes takes the best lists, in order, of which the query is to have scanned the first few after this round.
func (q *Query) setProbes(ranked []Key, probes int) error {
	q.Probes = probes
	q.order.clear()
	if err := q.order.reserve(len(ranked) + 1); err != nil {
		return err
	}
	if q.Model.isInnerProduct() {
		q.order.items = append(q.order.items, q.Model.outlierKey(q.Vector))
	}
	q.order.items = append(q.order.items, ranked...)
	return nil
}

// outlierLists is how many lists the query scans ahead of its probes.
func (q *Query) outlierLists() int {
	if q.Model.isInnerProduct() {
		return 1
	}
	return 0
}

// ranked are the best lists, without the outliers.
func (q *Query) ranked() []Key { return q.order.items[q.outlierLists():] }

// unscanned are the lists of this round.
func (q *Query) unscanned() []Key { return q.order.items[q.scanned : q.outlierLists()+q.Probes] }

// rotationBlur is the error in the difference between two rotated vectors, as a share of their lengths.
const rotationBlur = 0x1p-20

// weightsFor bounds the scores in the list with a key.
// The estimator is of the query itself under inner product, and else of its residual from the list's centroid.
func (q *Query) weightsFor(e quant.Estimator, list Key) simd.Weights {
	m := q.Model
	if m.isInnerProduct() {
		return m.innerProductWeights(e, list)
	}
	if m.HasProductCodes() {
		e.Length = math.Sqrt(float64(list.Score()))
		e.Blur += rotationBlur * (2*q.Length + e.Length)
	}
	return m.Distances(e)
}

// Hits ends a round, and returns the best so far. They last until the next call.
func (q *Query) Hits() ([]store.Hit, error) {
	q.scanned = q.outlierLists() + q.Probes
	r := &q.reader
	r.drain()
	if r.err != nil {
		return nil, r.err
	}
	found := r.found.items
	if err := q.hits.Reset(max(min(q.K, len(found)), 1), q.MaxScore, q.Progress); err != nil {
		return nil, err
	}
	const longestSort = 1 << 14 // A longer one is left to q.hits, which can be cancelled.
	if len(found) < longestSort {
		slices.Sort(found)
	}
	for keys := range slices.Chunk(found, rerankBatch) {
		slots := r.rows[:len(keys)]
		for i, key := range keys {
			slots[i] = key.Number()
			r.scores[i] = key.Score()
		}
		q.Store.PrefetchRecords(slots)
		q.hits.Offer(slots, r.scores[:], q.Store.Records.Items)
	}
	return q.hits.Settle(), nil
}

// idleQueries keeps working memory from one search to the next.
var idleQueries = parallel.Idle[Query]{Most: 2*parallel.CPUs + 256}

// A query that has room for more keys than this is freed, and not kept.
const maxKeptKeys = 1 << 16

// TakeQuery returns a query that must be given back.
func TakeQuery() *Query { return idleQueries.Take() }

// GiveBack ends the use of a query.
func (q *Query) GiveBack() {
	room := max(cap(q.reader.pending.items), cap(q.reader.found.items), cap(q.ranker.found.items), cap(q.order.items))
	if room > maxKeptKeys {
		q.release()
		return
	}
	kept := idleQueries.Keep(q)
	if !kept {
		q.release()
	}
}

func (q *Query) release() {
	q.order.release()
	q.rankOf.Release()
	q.reader.release()
	q.ranker.release()
	q.hits.Release()
	if q.scan != nil {
		q.scan.release()
	}
}
