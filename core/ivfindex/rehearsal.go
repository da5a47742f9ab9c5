package ivfindex

import (
	"slices"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// A rehearsal follows the search for an example by its true neighbours alone. It scans
// no list, since a neighbour is found as soon as the probes reach the list that it is in.
type rehearsal struct {
	example *engine.Example
	metric  store.Metric
	ranking []lists.Key // of all lists
	// For each true neighbour, the rank of its list, which is -1 for the outliers, and its distance as evidence.
	ranks     []int
	distances []float64

	// This memory serves one stage after another.
	hits       []store.Hit
	hitsProbes int // what the hits were found by
	judged     []uint32
}

func (x *Index) rehearse(b *engine.Base, e *engine.Example) *rehearsal {
	query := e.Request.Query
	r := &rehearsal{example: e, metric: b.Metric, ranking: x.Lists.Model.Ranking(query)}
	rankOf := slices.Repeat([]int{-1}, len(r.ranking)+1)
	for rank, list := range r.ranking {
		rankOf[list.Number()] = rank
	}
	r.ranks = make([]int, len(e.Truth))
	r.distances = make([]float64, len(e.Truth))
	for i, hit := range e.Truth {
		slot, _ := b.Find(hit.ID)
		r.ranks[i] = rankOf[x.Lists.Assignments.Items[slot]]
		r.distances[i] = lists.Distance(&b.Vectors, query, slot, hit.Score)
	}
	return r
}

// found returns the true neighbours within some probes. They last until the next call.
func (r *rehearsal) found(probes int) []store.Hit {
	if probes == r.hitsProbes {
		return r.hits
	}
	r.hits = slices.Grow(r.hits[:0], len(r.ranks))
	r.hitsProbes = probes
	for i, hit := range r.example.Truth {
		if r.ranks[i] < probes {
			r.hits = append(r.hits, hit)
		}
	}
	return r.hits
}

// history adds probes until all true neighbours are found.
func (r *rehearsal) history() (history effort.History) {
	for probes := 2; probes < len(r.ranking); probes = probes*4/3 + 1 {
		misses := r.example.Misses(r.found(probes))
		if misses == (effort.Misses{}) {
			break
		}
		signs := effort.Signs{Confidence: r.confidence(probes, effort.UsualK), Breadth: probes}
		history = append(history, effort.Round{Signs: signs, Misses: misses})
	}
	return history
}

// finalProbes is where a default search for k neighbours ends, or has found them all.
func (r *rehearsal) finalProbes(probes, k int, profile *effort.Profile) int {
	needed, enough := 0.0, slices.Max(r.ranks[:k])+1
	for probes < min(enough, len(r.ranking)) {
		confidence := r.confidence(probes, k)
		if needed == 0 {
			needed = profile.OfLists(k, effort.DefaultRecall, confidence)
		}
		next := nextProbes(probes, needed/confidence)
		if next == probes {
			break
		}
		probes = next
	}
	return probes
}

// confidence leaves out the results that are no true neighbours. Those lie in any list, so it errs little.
func (r *rehearsal) confidence(probes, k int) float64 {
	e := lists.Evidence{
		Probes:         r.ranking[:probes],
		Next:           r.ranking[probes],
		Ranks:          r.judged[:0],
		IsInnerProduct: r.metric == store.InnerProduct,
	}
	results := 0
	for i, rank := range r.ranks {
		if results == max(k, lists.MinJudged) {
			break
		}
		if rank >= probes {
			continue
		}
		if results <= lists.JudgedPlace(r.metric, k) {
			e.Score = float64(r.example.Truth[i].Score)
			e.Distance = r.distances[i]
		}
		if rank >= 0 {
			e.Ranks = append(e.Ranks, uint32(rank))
		}
		results++
	}
	r.judged = e.Ranks
	if results < lists.MinJudged {
		return 0
	}
	return e.Confidence()
}
