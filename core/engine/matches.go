package engine

import (
	"sync"

	"annpar/core/arena"
	"annpar/core/store"
)

// Matches are the vectors within a radius of each of some queries. They must be closed.
type Matches struct {
	radius float64
	spans  arena.Array[span] // where each query's hits lie

	lock sync.Mutex             // guards hits
	hits arena.Array[store.Hit] // with distances for scores, a query at a time in any order
}

type span struct{ start, end int }

// NewMatches makes room for some queries, which have no matches yet.
func NewMatches(queries int, radius float64) (*Matches, error) {
	m := &Matches{radius: radius}
	return m, m.spans.Reserve(queries)
}

// ForgetAnswers lets a kind start again, and answer every row anew.
func (q *Query) ForgetAnswers() {
	if q.HasRadius() {
		q.Matches.hits.Shorten(0)
	}
}

func (q *Query) addMatches(row int, hits []store.Hit) error {
	m := q.Matches
	hits, err := q.withinRadius(row, hits, m.radius)
	if err != nil {
		return err
	}
	m.lock.Lock()
	defer m.lock.Unlock()
	start := len(m.hits.Items)
	if err := m.hits.Grow(start + len(hits)); err != nil {
		return err
	}
	for i, hit := range hits {
		m.hits.Items[start+i] = store.Hit{Score: q.distanceOf(hit.Score), ID: hit.ID}
	}
	m.spans.Items[row] = span{start, start + len(hits)}
	return nil
}

// Total is how many matches there are for all the queries.
func (m *Matches) Total() int { return len(m.hits.Items) }

// Rows is how many queries there were.
func (m *Matches) Rows() int { return len(m.spans.Items) }

// Copy writes the matches, query after query and nearest first, and how many each query has.
func (m *Matches) Copy(results Results, counts []int64) error {
	if err := CheckRoom("results", results.room(), m.Total()); err != nil {
		return err
	}
	if err := CheckRoom("counts", len(counts), m.Rows()); err != nil {
		return err
	}
	next := 0
	for row, span := range m.spans.Items {
		counts[row] = int64(span.end - span.start)
		for _, hit := range m.hits.Items[span.start:span.end] {
			results.IDs[next] = hit.ID
			results.Distances[next] = hit.Score
			next++
		}
	}
	return nil
}

// Close frees the matches. A second call does nothing.
func (m *Matches) Close() {
	m.hits.Release()
	m.spans.Release()
}
