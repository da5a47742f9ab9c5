package core

import (
	"cmp"
	"math"
	"sync"

	"annpar/core/arena"
	"annpar/core/store"
)

// firstDepth is how many vectors a search within a radius expects at first.
const firstDepth = 20

// wanted is how many results a search expects at first.
func (c *call) wanted() int {
	if c.matches != nil {
		return firstDepth
	}
	return c.width
}

// fewest is the fewest results for which a search has to keep its recall.
func (c *call) fewest() int {
	if c.matches != nil {
		return 1
	}
	return c.width
}

// Matches are the vectors within a radius of each of some queries. They must be closed.
type Matches struct {
	radius float64
	lock   sync.Mutex             // guards hits
	hits   arena.Array[store.Hit] // with distances for scores, a row at a time in any order
	rows   arena.Array[struct{ start, end int }]
}

// Within finds the vectors at a distance of at most radius from each query. options.K is not used.
func (ix *Index) Within(queries []float32, dim int, radius float64, options SearchOptions) (*Matches, error) {
	if math.IsNaN(radius) || options.Ef != 0 || options.Probes != 0 {
		return nil, Invalid("radius is %v; expected a number, and neither ef nor probes", radius)
	}
	options.K = MaxVectors
	c := call{SearchOptions: options, queries: queries, dim: dim, matches: &Matches{radius: radius}}
	err := c.matches.rows.Reserve(len(queries) / cmp.Or(dim, 1))
	if err == nil {
		err = c.run(ix)
	}
	if err != nil {
		c.matches.Close()
		return nil, err
	}
	return c.matches, nil
}

func (m *Matches) add(row int, hits []store.Hit, c *call) error {
	hits, err := c.withinRadius(row, hits, m.radius)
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
		m.hits.Items[start+i] = store.Hit{Score: c.reported(hit.Score), ID: hit.ID}
	}
	m.rows.Items[row].start, m.rows.Items[row].end = start, start+len(hits)
	return nil
}

// Total is how many matches there are for all the queries.
func (m *Matches) Total() int { return len(m.hits.Items) }

// Rows is how many queries there were.
func (m *Matches) Rows() int { return len(m.rows.Items) }

// Copy writes the matches, query after query and nearest first, and how many each query has.
func (m *Matches) Copy(results Results, counts []int64) {
	next := 0
	for row, span := range m.rows.Items {
		counts[row] = int64(span.end - span.start)
		for _, hit := range m.hits.Items[span.start:span.end] {
			results.IDs[next], results.Distances[next] = hit.ID, hit.Score
			next++
		}
	}
}

// Close frees the matches.
func (m *Matches) Close() {
	m.hits.Release()
	m.rows.Release()
}
