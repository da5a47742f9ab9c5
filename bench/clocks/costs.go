//go:build trials

package main

// These are the model's costs in nanoseconds, for rows of 128 values in an index far larger than the caches.
// docs/benchmarks.md says how they were fitted. They are whole numbers, so that sums are exact on any machine.
const (
	callCost   = 10_000 // Each query pays this for Python, its encoding and its results.
	batchCost  = 42     // The first row or list of a batch has to come from memory.
	rowCost    = 21     // A row is scored on its codes, and offered to the queue.
	rerankCost = 63     // A row is scored on its values, and sorted among the hits.
	listCost   = 46     // A list of links is loaded.
	linkCost   = 1      // A link is tested, sorted or copied.
	hitCost    = 4      // A hit is merged.
	missCost   = 225    // A cache line comes from another core.
	lineCost   = 28     // A further line comes while that one is on its way.
)

// fetchCost is for some lines of other cores whose addresses are all known, so that their misses overlap.
func fetchCost(lines int) int {
	if lines == 0 {
		return 0
	}
	return missCost + (lines-1)*lineCost
}
