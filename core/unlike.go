package core

import (
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
)

// How far a search has to go for a query unlike the data depends on the index: clusters can hide
// neighbours from a search that looks finished. So calibration makes up such queries, and tries them.

// Of each kind, one query is made for so many vectors, within these limits.
const (
	rowsPerUnlike           = 256
	leastUnlike, mostUnlike = walk.ScanGroup, 5 * walk.ScanGroup
)

// Ingredients are one column of the data's centre, of three stored vectors, and of one that differs from column to column.
type ingredients struct{ centre, a, b, c, any float32 }

// A recipe gives one column of a query.
type recipe func(ingredients) float32

func midpoint(x ingredients) float32 { return x.a/2 + x.b/2 }

func meanOfThree(x ingredients) float32 { return x.a/3 + x.b/3 + x.c/3 }

// opposite is like a vector of a new group, where the groups lie all around the centre.
func opposite(x ingredients) float32 { return 2*x.centre - x.a }

func farOut(x ingredients) float32 { return x.centre + 2*(x.a-x.b) }

// noise lies off the surface that the data lies on, as another modality does.
func noise(x ingredients) float32 { return 2*x.any - x.centre }

var unlikeRecipes = [...]recipe{midpoint, meanOfThree, opposite, farOut, noise}

// The first so many make means.
const meanRecipes = 2

// An attempt follows the search for a query with some true neighbours.
type attempt func(s *scratch, r walk.Request, truth []store.Hit) (effort.History, error)

// tryUnlike makes an attempt at some queries of each recipe, with their k true neighbours.
func (w *writer) tryUnlike(k int, isDiscrete bool, attempt attempt) ([][]effort.History, error) {
	count := min(max(w.Live/rowsPerUnlike, leastUnlike), mostUnlike)
	samples := w.scaled(w.sampleVectors(w.Visible, 0, 4*count))
	centre := w.centreOf(samples)
	kinds := make([][]effort.History, len(unlikeRecipes))
	var lock sync.Mutex
	for i, recipe := range unlikeRecipes {
		queries := w.unlikeQueries(recipe, count, centre, samples)
		if isDiscrete {
			blur(queries)
		}
		queries = slices.DeleteFunc(queries, w.isRefused)
		err := w.withTruth(queries, k, func(s *scratch, r walk.Request, truth []store.Hit) error {
			history, err := attempt(s, r, truth)
			lock.Lock()
			defer lock.Unlock()
			kinds[i] = append(kinds[i], history)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return kinds, nil
}

// missesOf counts what some sorted hits lack. A tie is as good.
func missesOf(hits, truth []store.Hit) (misses effort.Misses) {
	for i, k := range effort.DemandKs {
		found := 0
		for found < min(len(hits), k) && hits[found].Score <= truth[k-1].Score {
			found++
		}
		misses[i] = k - found
	}
	return misses
}

// scaled gives some samples vectors of their own, which are scaled as the metric does.
func (s *state) scaled(samples []probe) []probe {
	for i, sample := range samples {
		factor := s.Factor(sample.own[0])
		samples[i].vector = make([]float32, s.Dim)
		for column, x := range sample.vector {
			samples[i].vector[column] = x * factor
		}
	}
	return samples
}

// centreOf is the mean of some samples. Under inner product, directions start at the origin.
func (s *state) centreOf(samples []probe) []float32 {
	centre := make([]float32, s.Dim)
	if s.Metric == store.InnerProduct {
		return centre
	}
	for _, sample := range samples {
		for column, x := range sample.vector {
			centre[column] += x / float32(len(samples))
		}
	}
	return centre
}

// unlikeQueries follows a recipe.
func (s *state) unlikeQueries(recipe recipe, count int, centre []float32, samples []probe) (queries []probe) {
	pick := func(draw int) []float32 { return samples[store.Mix(uint64(draw))%uint64(len(samples))].vector }
	for i := range count {
		a, b, c := pick(-4*i-1), pick(-4*i-2), pick(-4*i-3)
		query := make([]float32, s.Dim)
		for j := range query {
			query[j] = recipe(ingredients{centre[j], a[j], b[j], c[j], pick(i*s.Dim + j)[j]})
		}
		queries = append(queries, probe{vector: query})
	}
	return queries
}

// isRefused is true of a query that cannot be searched for, such as a zero vector under cosine, or one that is too long.
func (s *state) isRefused(query probe) bool {
	return checkQueries(s.Metric, query.vector, s.Dim, 0) != nil
}

// blur adds a little noise to some queries, so that no neighbours of theirs tie.
func blur(queries []probe) {
	const share = 0.05
	for i, query := range queries {
		largest := max(slices.Max(query.vector), -slices.Min(query.vector))
		for column := range query.vector {
			uniform := float32(store.Mix(uint64(i<<32|column))>>40)/(1<<23) - 1
			query.vector[column] += float32(share * largest * uniform)
		}
	}
}
