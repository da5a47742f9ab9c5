package lists

import (
	"cmp"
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
	Mask      *store.Mask // which is no list
	K         int
	MaxScore  float32 // the highest score of a result
	HasRadius bool    // all within the Bound are wanted
	// Wanted is how many of the K the caller wants, if the search is to be judged by its Confidence.
	Wanted int
	// A product code's bound lies this many standard deviations below its estimate.
	Sigmas  float64
	Workers int // how many threads may share a scan on the CPU, the caller included
	*parallel.Progress
}

// A Query is one search under way, and its working memory. It may be ranked and scanned
// several times, each time further.
type Query struct {
	Request
	Model   *Model
	Vector  []float32 // as made by Metric.PrepareQuery
	Rotated []float32 // the same, rotated, for a product coder
	Length  float64

	Probes           int     // how many lists it scans, besides the outliers
	NeededConfidence float64 // the Confidence at which it may stop, once its first round has shown that
	probes           buffer[Key]
	scanned          int                 // how many of the probes
	rankOf           arena.Array[uint32] // by list, for those that it has scanned
	reader           reader
	ranker           reader
	crew             *crew
	hits             store.Best
}

// Start begins a search. It fails for a vector that cannot be scored.
func (q *Query) Start(r *Request, m *Model, vector []float32) error {
	q.Request, q.Model = *r, m
	q.Probes, q.NeededConfidence, q.scanned = 0, 0, 0
	q.Vector, q.Rotated = slices.Grow(q.Vector[:0], m.Width)[:m.Width], slices.Grow(q.Rotated[:0], m.Width)[:m.Width]
	if err := m.Metric.PrepareQuery(q.Vector, vector); err != nil {
		return err
	}
	if q.Length, _ = simd.Scale(q.Vector, 1, q.Rotated); m.Coding == simd.Nibbles {
		m.Rotation.Apply(q.Rotated)
	}
	q.ready(&q.reader)
	return nil
}

func (q *Query) ready(r *reader) {
	if q.Wanted > 0 && q.MaxScore < store.Unbounded { // there may be too few within the bound to judge by
		r.start(q.Store.Table(), q.Vector, MinJudged, store.Unbounded)
		r.floor = q.MaxScore
	} else {
		r.start(q.Store.Table(), q.Vector, q.K, q.MaxScore)
	}
	r.store, r.mask, r.progress = q.Store, q.Mask, q.Progress
}

// setProbes takes the best lists, in order, of which the query scans some. Those of an earlier call come first.
func (q *Query) setProbes(ranked []Key, probes int) error {
	q.Probes = probes
	q.probes.items = q.probes.items[:0]
	if err := q.probes.reserve(len(ranked) + 1); err != nil {
		return err
	}
	if q.Model.Metric == store.InnerProduct {
		q.probes.items = append(q.probes.items, q.Model.outlierKey(q.Vector))
	}
	q.probes.items = append(q.probes.items, ranked...)
	return nil
}

// ranked are the best lists, without the outliers.
func (q *Query) ranked() []Key { return q.probes.items[q.outlierLists():] }

func (q *Query) outlierLists() int {
	if q.Model.Metric == store.InnerProduct {
		return 1
	}
	return 0
}

// unscanned are the probes that are new since the last Hits.
func (q *Query) unscanned() []Key { return q.probes.items[q.scanned : q.outlierLists()+q.Probes] }

// turnBlur is the error in the difference between two rotated vectors, as a share of their lengths.
const turnBlur = 0x1p-20

// weigh bounds the scores in a list by an estimator: of the query itself under inner product, and else of its residual.
func (q *Query) weigh(e quant.Estimator, list Key) simd.Weights {
	m := q.Model
	if m.Metric == store.InnerProduct {
		return m.products(e, list)
	}
	if m.Coding == simd.Nibbles {
		e.Length = math.Sqrt(float64(list.Score()))
		e.Blur += turnBlur * (2*q.Length + e.Length)
	}
	return m.Distances(e)
}

// limit is a key that nothing above can become a result.
func (q *Query) limit() Key { return LastKey(q.reader.bound) }

// Hits ends a scan, and returns the best so far. They last until the next call.
func (q *Query) Hits() ([]store.Hit, error) {
	r := &q.reader
	q.scanned = q.outlierLists() + q.Probes
	r.drain()
	if err := cmp.Or(r.err, q.hits.Reset(max(min(q.K, len(r.found.items)), 1), q.MaxScore, q.Progress)); err != nil {
		return nil, err
	}
	if len(r.found.items) < 1<<14 { // a longer sort is left to one that can be cancelled
		slices.Sort(r.found.items)
	}
	for keys := range slices.Chunk(r.found.items, len(r.rows)) {
		for i, key := range keys {
			r.rows[i], r.scores[i] = key.Number(), key.Score()
		}
		q.Store.PrefetchRecords(r.rows[:len(keys)])
		q.hits.Offer(r.rows[:len(keys)], r.scores[:], q.Store.Records.Items)
	}
	return q.hits.Settle(), nil
}

var idleQueries = parallel.Idle[Query]{Most: 2*parallel.CPUs + 256}

// A query that held more candidates than this is freed, not kept.
const maxKeptCandidates = 1 << 16

// TakeQuery returns a query that must be given back.
func TakeQuery() *Query { return idleQueries.Take() }

// GiveBack ends the use of a query.
func (q *Query) GiveBack() {
	if max(cap(q.reader.pending.items), cap(q.reader.found.items), cap(q.ranker.found.items), cap(q.probes.items)) > maxKeptCandidates || !idleQueries.Keep(q) {
		q.probes.release()
		q.rankOf.Release()
		q.reader.release()
		q.ranker.release()
		q.hits.Release()
		q.crew.release()
	}
}
