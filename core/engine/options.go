package engine

import (
	"time"

	"annpar/core/parallel"
	"annpar/core/store"
)

// SearchOptions say how to search. The zero value of each but K is its default.
type SearchOptions struct {
	K      int
	Recall float64 // the mean recall to aim for
	Ef     int     // the length of a graph's beam instead; an unfiltered search then always walks
	Probes int     // the same for an IVF index: how many lists to scan, or more until there are K results
	Exact  bool
	// Timeout is how long to wait for one of a GPU's streams. 0 is for ever, and less is not at all.
	Timeout time.Duration
	Threads int  // an upper limit; by default all for a batch or an exact search, else one
	Merging bool // threads that share a query deal and merge their queues, as in iQAN's paper
	Filter  *store.Filter
	// Unrounded gives -dot in place of 1 - dot under inner product, so that results can be merged in their true order.
	Unrounded bool
	// FirstRow is the number of the first query in messages, for a batch passed in parts.
	FirstRow int
	Progress *parallel.Progress
}

// CheckSigns refuses a number that is too small.
func (o *SearchOptions) CheckSigns() error {
	if o.K < 1 || min(o.Ef, o.Probes, o.Threads) < 0 {
		return Invalid("k is %d, ef %d, probes %d and threads %d; expected k at least 1, and none below 0", o.K, o.Ef, o.Probes, o.Threads)
	}
	return nil
}

// CheckEffort refuses options that ask for the effort in more than one way, or for an impossible recall.
func (o *SearchOptions) CheckEffort() error {
	byHand, byRecall := max(o.Ef, o.Probes) > 0, o.Recall > 0
	switch {
	case !(o.Recall >= 0 && o.Recall <= 1):
		return Invalid("recall is %v; expected more than 0 and at most 1", o.Recall)
	case byRecall && byHand, o.Exact && (byRecall || byHand):
		return Invalid("expected at most one of recall, ef, probes and exact")
	}
	return nil
}

// AllowedThreads is how many threads an option of Threads allows, where 0 stands for all.
func AllowedThreads(threads int) int {
	if threads <= 0 {
		return parallel.CPUs
	}
	return min(threads, parallel.CPUs)
}
