package engine

import (
	"cmp"
	"math"

	"annpar/core/effort"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

// radiusDepth is how many vectors a search within a radius expects at first.
const radiusDepth = 20

// A Query is one call of a search, for one or many rows. Its caller sets the first fields and calls Run.
type Query struct {
	Base    *Base
	Lease   vectors.Lease // of the base and its kind
	Options SearchOptions
	Rows    []float32
	// The answers go to Matches in a search within a radius, and to Results if that is nil.
	Results Results
	Matches *Matches
	// Trial is nil, unless a benchmark has settings of its own for the kind.
	Trial any

	Count    int // of the rows
	Mask     store.Mask
	K        int     // the most results for a row: Options.K, or fewer if no more match
	MaxScore float32 // of a result
	// CountsInParts is set by a kind that counts the progress itself.
	CountsInParts bool
}

// UsualQuery stands for a default search, to ask a kind what that would do. It cannot be run.
func UsualQuery(b *Base) *Query {
	return &Query{Base: b, Options: SearchOptions{Recall: effort.DefaultRecall}, K: effort.UsualK}
}

// Run has a kind answer the rows, which have dim values each. The options and dim must have been checked.
func (q *Query) Run(kind Kind, dim int) (err error) {
	parallel.Enter()
	defer parallel.Leave()
	b, options := q.Base, &q.Options
	q.Mask, err = options.Filter.Mask(&b.Store, options.Progress)
	if err != nil {
		return err
	}
	defer q.Mask.Release()

	q.Count = len(q.Rows) / dim
	q.K = min(options.K, q.Matching())
	q.MaxScore = store.Unbounded
	if q.HasRadius() {
		q.MaxScore = b.Metric.Bound(q.Matches.radius)
	}
	options.Exact = options.Exact || options.Recall == 1
	options.Recall = cmp.Or(options.Recall, effort.DefaultRecall)

	if q.K == 0 {
		return CheckQueries(b.Metric, q.Rows, dim, options.FirstRow)
	}
	if q.Count*dim != len(q.Rows) {
		return errPartOfARow(len(q.Rows), dim)
	}
	if err := q.checkResults(); err != nil {
		return err
	}
	return kind.Search(q)
}

// Row is one of the rows.
func (q *Query) Row(row int) []float32 { return q.Rows[row*q.Base.Dim:][:q.Base.Dim] }

// Err is ErrCancelled once the query has been cancelled.
func (q *Query) Err() error { return q.Options.Progress.Err() }

// Matching is how many vectors the filter allows.
func (q *Query) Matching() int { return q.Base.Matching(&q.Mask) }

// MaskIsList reports whether the filter allows so few vectors that it lists them. Those are always scanned.
func (q *Query) MaskIsList() bool { return q.Mask.Active && q.Mask.Words() == nil }

// HasRadius reports whether the query is for all vectors within a radius, and not for the K nearest.
func (q *Query) HasRadius() bool { return q.Matches != nil }

// ExpectedK is how many results a row expects at first.
func (q *Query) ExpectedK() int {
	if q.HasRadius() {
		return radiusDepth
	}
	return q.K
}

// FewestK is the fewest results for which a row has to keep its recall.
func (q *Query) FewestK() int {
	if q.HasRadius() {
		return 1
	}
	return q.K
}

// IsShort reports whether some hits are fewer than a row must have.
func (q *Query) IsShort(hits []store.Hit) bool { return !q.HasRadius() && len(hits) < q.K }

// IsCopy reports whether a hit lies at no distance from its row, which nothing can beat.
func (q *Query) IsCopy(hit store.Hit) bool {
	metric := q.Base.Metric
	return metric != store.InnerProduct && metric.Distance(hit.Score) == 0
}

// BudgetFor is the threads for work of some cost.
func (q *Query) BudgetFor(cost float64) parallel.Budget {
	worthwhile := 1 + int(min(cost/threadCost, math.MaxInt32))
	return parallel.Budget{Threads: min(AllowedThreads(q.Options.Threads), worthwhile), Progress: q.Options.Progress}
}

// ThreadsPerRow is how many threads are left for each row of a batch that has fewer rows than threads.
func (q *Query) ThreadsPerRow() int { return min(q.Options.Threads, parallel.CPUs) / max(q.Count, 1) }

// BadRow says what is wrong with one of the rows.
func (q *Query) BadRow(row int, cause error) error { return BadQuery(q.Options.FirstRow+row, cause) }

// Request is the search for one row, which it checks and prepares in padded memory.
func (q *Query) Request(row int, padded []float32) (vectors.Request, error) {
	if err := q.Base.Metric.PrepareQuery(padded, q.Row(row)); err != nil {
		return vectors.Request{}, q.BadRow(row, err)
	}
	return vectors.Request{
		View:      &q.Base.View,
		Mask:      q.Mask,
		Query:     padded,
		K:         q.K,
		Bound:     q.MaxScore,
		Precision: q.Base.View.Coarsest(q.Base.FirstPrecision()),
		Progress:  q.Options.Progress,
	}, nil
}
