//go:build trials

package main

import (
	"math"
	"slices"
	"time"

	"annpar/bench/internal/command"
	"annpar/core"
)

// Each search is timed so many times.
const rounds = 5

// A search is some options under a trial.
type search struct {
	core.SearchOptions
	trial core.Trial
}

// A subject is an index with some queries. Their truth is from its exact search.
type subject struct {
	index     *core.Index
	queries   []float32
	dim, size int
	edges     map[int][]float32 // for each k, the true k-th distance of each query
}

func newSubject(index *core.Index, queries []float32) *subject {
	stats := command.Must(index.Stats())
	return &subject{index: index, queries: queries, dim: stats.Dim, size: stats.Count, edges: map[int][]float32{}}
}

func (s *subject) count() int { return len(s.queries) / s.dim }

// edgesAt has the true k-th distance of each query.
func (s *subject) edgesAt(k int) []float32 {
	if s.edges[k] == nil {
		out := core.Results{IDs: make([]int64, k*s.count()), Distances: make([]float32, k*s.count())}
		command.Must(s.index.Search(s.queries, s.dim, core.SearchOptions{K: k, Exact: true}, out))
		for row := range slices.Chunk(out.Distances, k) {
			s.edges[k] = append(s.edges[k], row[k-1])
		}
	}
	return s.edges[k]
}

// run makes one query per call. It returns the share of the neighbours that were missed, and the microseconds for a query.
func (s *subject) run(options search) (missed, microseconds float64) {
	out := core.Results{IDs: make([]int64, options.K), Distances: make([]float32, options.K)}
	edges := s.edgesAt(options.K)
	misses := 0
	start := time.Now()
	for i, edge := range edges {
		command.Must(s.index.SearchOnTrial(options.trial, s.queries[i*s.dim:][:s.dim], s.dim, options.SearchOptions, out))
		for j := options.K - 1; j >= 0 && out.Distances[j] > edge; j-- {
			misses++
		}
	}
	microseconds = time.Since(start).Seconds() * 1e6 / float64(len(edges))
	missed = float64(misses) / float64(options.K*len(edges))
	return missed, microseconds
}

// leastEf closes in, from a guess, on the least ef that reaches a recall, to within 3%.
func (s *subject) leastEf(options search, recall float64, guess int) int {
	short, enough := options.K-1, s.size
	options.Ef = guess
	for enough-short > max(1, enough/32) {
		missed, _ := s.run(options)
		// Misses fall with about the square of the effort. Aiming a little past brackets the answer.
		next := float64(options.Ef) * math.Sqrt(min(max(missed/(1-recall), 0.25), 4))
		if missed <= 1-recall {
			enough = options.Ef
			next *= 0.975
		} else {
			short = options.Ef
			next = next*1.025 + 1
		}
		options.Ef = int(next)
		if options.Ef <= short || options.Ef >= enough {
			options.Ef = (short + enough) / 2
		}
	}
	return enough
}

// inTurns is the median time of each search. They take turns, so that a busy moment slows all alike.
func (s *subject) inTurns(searches []search) (medians []float64) {
	times := make([][]float64, len(searches))
	for range rounds {
		for i, options := range searches {
			_, microseconds := s.run(options)
			times[i] = append(times[i], microseconds)
		}
	}
	for _, each := range times {
		slices.Sort(each)
		medians = append(medians, each[rounds/2])
	}
	return medians
}
