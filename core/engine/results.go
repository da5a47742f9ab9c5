package engine

import "annpar/core/store"

// Results are where a search writes: a row for each query, SearchOptions.K apart.
type Results struct {
	IDs       []int64
	Distances []float32
}

// room is how many results both buffers hold.
func (r Results) room() int { return min(len(r.IDs), len(r.Distances)) }

func (q *Query) checkResults() error {
	if q.HasRadius() || q.Count == 0 {
		return nil
	}
	// The last row needs room only for what is found. A product could overflow, so this divides.
	spare := q.Results.room() - q.K
	if spare < 0 || spare/q.Options.K < q.Count-1 {
		return Invalid("results have room for %d values; expected %d rows of %d", q.Results.room(), q.Count, q.Options.K)
	}
	return nil
}

// Answer takes the sorted hits of a row. Several threads may call it at once, for different rows.
func (q *Query) Answer(row int, hits []store.Hit) error {
	if err := q.Err(); err != nil {
		return err
	}
	if !q.CountsInParts {
		q.Options.Progress.Advance(1)
	}
	if q.HasRadius() {
		return q.addMatches(row, hits)
	}
	hits, err := q.withoutUnderflow(row, hits[:q.K])
	if err != nil {
		return err
	}
	ids := q.Results.IDs[row*q.Options.K:][:q.K]
	distances := q.Results.Distances[row*q.Options.K:][:q.K]
	for i, hit := range hits[:q.K] {
		ids[i] = hit.ID
		distances[i] = q.distanceOf(hit.Score)
	}
	return nil
}

// distanceOf is what the caller is told of a score.
func (q *Query) distanceOf(score float32) float32 {
	if q.Options.Unrounded && q.Base.Metric == store.InnerProduct {
		return score
	}
	return q.Base.Metric.Distance(score)
}
