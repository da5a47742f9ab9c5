package ivf

import (
	"cmp"
	"math"
	"slices"

	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// A Request is what the queries of one call have in common.
type Request struct {
	Store *store.Store
	Mask  *store.Mask // which is no list
	K     int
	Bound float32 // the highest score of a result
	// A product code's bound lies this many standard deviations below its estimate.
	Sigmas  float64
	Workers int // how many threads may share a scan on the CPU, the caller included
	*team.Progress
}

// A Query is one search under way, and its working memory. It may be ranked and scanned
// several times, each time further.
type Query struct {
	Request
	Model  *Model
	Vector []float32 // as made by Metric.PrepareQuery
	Turned []float32 // the same, rotated, for a product coder
	length float64

	probes  buffer[Key]
	scanned int // how many of the probes
	reader  reader
	ranker  reader
	crew    *crew
	hits    store.Best
}

// Start begins a search. It fails for a vector that cannot be scored.
func (q *Query) Start(r *Request, m *Model, vector []float32) error {
	q.Request, q.Model, q.scanned = *r, m, 0
	q.Vector, q.Turned = slices.Grow(q.Vector[:0], m.Width)[:m.Width], slices.Grow(q.Turned[:0], m.Width)[:m.Width]
	if err := m.Metric.PrepareQuery(q.Vector, vector); err != nil {
		return err
	}
	if q.length, _ = simd.Subtract(q.Vector, simd.Zeros[:], 1, q.Turned); m.Coding == simd.Nibbles {
		m.Rotation.Apply(q.Turned)
	}
	q.ready(&q.reader)
	return nil
}

func (q *Query) ready(r *reader) {
	r.start(q.Store.Table(), q.Vector, q.K, q.Bound)
	r.store, r.mask, r.progress = q.Store, q.Mask, q.Progress
}

// RankOnCPU is Stream.Rank for one query.
func (q *Query) RankOnCPU(n int) error {
	ranked, err := q.ranker.rank(q.Model, q.Model.Measure(), q.Vector, n)
	if err != nil {
		return err
	}
	return q.SetProbes(ranked)
}

// SetProbes takes the best lists, in order. Those of an earlier call come first.
func (q *Query) SetProbes(ranked []Key) error {
	q.probes.items = q.probes.items[:0]
	if err := q.probes.reserve(len(ranked) + 1); err != nil {
		return err
	}
	if q.Model.Metric == store.InnerProduct {
		q.probes.items = append(q.probes.items, q.Model.strayKey(q.Vector))
	}
	q.probes.items = append(q.probes.items, ranked...)
	return nil
}

// Unscanned are the probes that are new since the last Hits.
func (q *Query) Unscanned() []Key { return q.probes.items[q.scanned:] }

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
		e.Blur += turnBlur * (2*q.length + e.Length)
	}
	return m.Distances(e)
}

// TableWeights bound the scores of a list's product codes, for a back end whose tables hold the products as floats.
func (q *Query) TableWeights(list Key) simd.Weights {
	length := q.length
	if q.Model.Metric != store.InnerProduct {
		length = math.Sqrt(float64(list.Score()))
	}
	return q.weigh(quant.Estimator{Length: length, Step: 1, Spread: q.Model.Spread(length, q.Sigmas), Blur: length * quant.ScaleRounding}, list)
}

// Offer takes in some keys of slots, with their scores or else with lower bounds on them.
func (q *Query) Offer(keys []Key, scored bool) error {
	if scored {
		q.reader.takeScored(keys)
	} else {
		q.reader.takeBounded(keys)
	}
	q.reader.drain()
	return q.reader.err
}

// Limit is a key that nothing above can become a result.
func (q *Query) Limit() Key { return LastKey(q.reader.bound) }

// Hits ends a scan, and returns the best so far. They last until the next call.
func (q *Query) Hits() ([]store.Hit, error) {
	r := &q.reader
	q.scanned = len(q.probes.items)
	r.drain()
	if err := cmp.Or(r.err, q.hits.Reset(max(min(q.K, len(r.found.items)), 1), q.Bound, q.Progress)); err != nil {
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

// LateShare is the share of the Hits that the later half of the probes gave. Under inner product,
// where a list's mean score is its centroid's, a hit counts too if the next lists are likely to beat it.
func (q *Query) LateShare(listOf []uint32) float64 {
	probes, found, late := q.probes.items, q.reader.found.items, 0
	middle, table, samples := probes[len(probes)/2], q.Model.Table(q.Model.Measure()), min(len(found), len(q.ranker.rows))
	lists, sample := q.ranker.rows[:samples], func(i int) Key { return found[i*len(found)/samples] }
	for i := range lists {
		lists[i] = listOf[sample(i).Number()]
	}
	table.Score(simd.Address(q.Vector), lists, q.ranker.scores[:])
	for i, list := range lists {
		outdone := q.Model.Metric == store.InnerProduct && sample(i) > probes[len(probes)-1]
		if outdone || list != q.Model.Strays() && NewKey(q.ranker.scores[i], list) >= middle {
			late++
		}
	}
	return float64(late) / float64(max(samples, 1))
}

var idleQueries = team.Idle[Query]{Most: 2*team.CPUs + 256}

// A query that held more candidates than this is freed, not kept.
const maxKeptCandidates = 1 << 16

// TakeQuery returns a query that must be given back.
func TakeQuery() *Query { return idleQueries.Take() }

// GiveBack ends the use of a query.
func (q *Query) GiveBack() {
	if max(cap(q.reader.pending.items), cap(q.reader.found.items), cap(q.ranker.found.items), cap(q.probes.items)) > maxKeptCandidates || !idleQueries.Keep(q) {
		q.probes.release()
		q.reader.release()
		q.ranker.release()
		q.hits.Release()
		q.crew.release()
	}
}
