package engine

import (
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/store"
	"annpar/core/vectors"
)

// How far a search has to go for a query unlike the data depends on the index: clusters can hide
// neighbours from a search that looks finished. So calibration makes up such queries, and tries them.

// By each recipe, one query is made for so many vectors, within these limits.
const (
	rowsPerUnlike           = 256
	leastUnlike, mostUnlike = vectors.ScanGroup, 5 * vectors.ScanGroup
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

var recipes = [...]recipe{midpoint, meanOfThree, opposite, farOut, noise}

// MeanRecipes is how many of the recipes make means of stored vectors. Those come first.
const MeanRecipes = 2

// TryUnlike makes some queries by each recipe, finds their k true neighbours, and has follow search for each.
// It returns the histories of those searches by recipe, in no order within one.
func (s *Sampler) TryUnlike(k int, isDiscrete bool, follow func(*Example) (effort.History, error)) ([][]effort.History, error) {
	b := s.Txn.Base
	count := min(max(b.Live/rowsPerUnlike, leastUnlike), mostUnlike)
	samples := s.DrawScaled(4 * count)
	centre := b.CentreOf(samples)
	// A zero vector under cosine, or one that is too long, cannot be searched for.
	isRefused := func(query Sample) bool { return CheckQueries(b.Metric, query.Vector, b.Dim, 0) != nil }

	histories := make([][]effort.History, len(recipes))
	var lock sync.Mutex
	for i, recipe := range recipes {
		queries := recipe.make(count, centre, samples)
		if isDiscrete {
			blur(queries)
		}
		err := s.WithTruth(slices.DeleteFunc(queries, isRefused), k, func(e *Example) error {
			history, err := follow(e)
			lock.Lock()
			defer lock.Unlock()
			histories[i] = append(histories[i], history)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return histories, nil
}

// make makes some queries of the samples.
func (r recipe) make(count int, centre []float32, samples []Sample) (queries []Sample) {
	dim := len(centre)
	pick := func(draw int) []float32 { return samples[store.Mix(uint64(draw))%uint64(len(samples))].Vector }
	for i := range count {
		// Negative draws cannot meet those for single columns.
		a := pick(-4*i - 1)
		b := pick(-4*i - 2)
		c := pick(-4*i - 3)
		query := make([]float32, dim)
		for j := range query {
			query[j] = r(ingredients{centre: centre[j], a: a[j], b: b[j], c: c[j], any: pick(i*dim + j)[j]})
		}
		queries = append(queries, Sample{Vector: query})
	}
	return queries
}

// blur adds a little noise to some queries, so that no neighbours of theirs tie.
func blur(queries []Sample) {
	const share = 0.05
	for i, query := range queries {
		largest := max(slices.Max(query.Vector), -slices.Min(query.Vector))
		for column := range query.Vector {
			uniform := float32(store.Mix(uint64(i<<32|column))>>40)/(1<<23) - 1 // from -1 to 1
			query.Vector[column] += float32(share * largest * uniform)
		}
	}
}

// Misses counts the true neighbours that some sorted hits lack. A tie is as good.
func (e *Example) Misses(hits []store.Hit) (misses effort.Misses) {
	for i, k := range effort.DemandKs {
		found := 0
		for found < min(len(hits), k) && hits[found].Score <= e.Truth[k-1].Score {
			found++
		}
		misses[i] = k - found
	}
	return misses
}
