//go:build !race

package core

import (
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/store"
)

// The race detector makes a sync.Pool drop items at random.
func TestAWalkAllocatesNothing(t *testing.T) {
	ix, query := emptyIndex(t, store.L2), sample.Vectors(2, 1, dim)
	add(t, ix, sample.Vectors(1, 12000, dim), 12000, 0)
	if stats, _ := ix.Stats(); stats.Graph.Ef == 0 {
		t.Fatal("a default search would scan")
	}
	results := Results{IDs: make([]int64, 10), Distances: make([]float32, 10)}
	for _, options := range []SearchOptions{{K: 10}, {K: 10, Ef: 50}} {
		allocations := testing.AllocsPerRun(50, func() {
			if _, err := ix.Search(query, dim, options, results); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%+v allocates %v times", options, allocations)
		}
	}
}
