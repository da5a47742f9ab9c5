package engine

import "annpar/core/store"

// Scores of tiny values underflow in float32, and then tie. A row whose hits show that is answered again, in float64.

// withoutUnderflow returns the hits of a search for the nearest, or the right ones if their scores have underflowed.
func (q *Query) withoutUnderflow(row int, hits []store.Hit) ([]store.Hit, error) {
	if q.Base.Underflows(q.Row(row), hits) {
		return q.scanPrecisely(row, float64(store.Unbounded))
	}
	return hits, nil
}

// withinRadius keeps those of a row's hits that lie at a distance of at most radius.
func (q *Query) withinRadius(row int, hits []store.Hit, radius float64) ([]store.Hit, error) {
	metric := q.Base.Metric
	if q.Base.Underflows(q.Row(row), hits) {
		if metric == store.InnerProduct { // its distance is 1 more than its score
			return q.scanPrecisely(row, radius-1)
		}
		return q.scanPrecisely(row, radius)
	}
	for len(hits) > 0 && !metric.IsWithin(hits[len(hits)-1].Score, radius) {
		hits = hits[:len(hits)-1]
	}
	return hits, nil
}

// scanPrecisely finds the nearest of the vectors whose scores are at most limit.
func (q *Query) scanPrecisely(row int, limit float64) ([]store.Hit, error) {
	scan := store.PreciseScan{Query: q.Row(row), Mask: &q.Mask, K: q.K, Limit: limit, Progress: q.Options.Progress}
	hits, underflows, err := q.Base.ScanPrecisely(scan)
	if err != nil {
		return nil, err
	}
	if q.Options.Unrounded && underflows > 1 {
		const message = "queries row %d has distances too small for float32, so results cannot be merged in order; scale the vectors up"
		return nil, Invalid(message, q.Options.FirstRow+row)
	}
	return hits, nil
}
