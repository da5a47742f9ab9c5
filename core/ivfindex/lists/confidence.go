package lists

import (
	"math"
	"slices"

	"annpar/core/store"
)

const (
	// MinJudged is the fewest results that a search looks for, to have enough to judge by.
	MinJudged = 16
	// Of more results than this, an even sample is judged.
	mostJudged = 128
	// The margin counts with this power while it is over 1. Below that it counts with the
	// second, divided by the number of lists that gave results: few lists are little proof.
	widePower, narrowPower = 0.6, 2
	// Many probes prove a little less than their number suggests.
	referenceProbes, probesPower = 55, -0.1
)

// Evidence is what a search has found after some probes.
type Evidence struct {
	Probes []Key // the lists that it has scanned, in order, without the outliers
	Next   Key   // the first that it has not
	// Ranks has the place in Probes of each judged result, but for outliers. Confidence sorts it.
	Ranks []uint32
	// Score and Distance are those of the result at the JudgedPlace.
	Score, Distance float64
	// Slack is how far a search's radius reaches past all that it has found. A further list may lie in there.
	Slack          float64
	IsInnerProduct bool
}

// Confidence is high for a search that has gone far beyond the lists that gave its results. It is
// about the probes over the results' mean rank, which differs little between kinds of query at one recall.
func (e *Evidence) Confidence() float64 {
	if len(e.Ranks) == 0 {
		return 2 * float64(len(e.Probes))
	}
	slices.Sort(e.Ranks)
	var centroidScore, lists float64
	for i, rank := range e.Ranks {
		centroidScore += float64(e.Probes[rank].Score()) / float64(len(e.Ranks))
		if i == 0 || rank != e.Ranks[i-1] {
			lists++
		}
	}
	// Lists before the first result are empty or forbidden, and no probes, as far as many results agree on that.
	barren := float64(e.Ranks[0]) * (lists - 1) / (lists + 1)
	probes := float64(len(e.Probes)) - barren
	reach := math.Pow(probes/referenceProbes, probesPower) * probes / e.meanRank(barren)

	gap := float64(e.Next.Score()) - centroidScore - e.Slack
	if !(gap > 0) {
		return 0
	}
	margin := gap / max(e.unit(centroidScore), gap*1e-4)
	if margin > 1 {
		return reach * math.Pow(margin, widePower)
	}
	return reach * math.Pow(margin, narrowPower/lists)
}

// unit is what a margin is a share of, where the results' centroids have some score.
func (e *Evidence) unit(centroidScore float64) float64 {
	// A list may hold vectors that beat its centroid by as much as the results beat theirs, even if all point one way.
	if e.IsInnerProduct {
		return max(e.Distance, centroidScore-e.Score)
	}
	// Far from all centroids, as in a new topic, even near vectors fall into lists whose scores differ much.
	if centroidScore > e.Distance {
		return math.Sqrt(e.Distance * centroidScore)
	}
	return e.Distance
}

// meanRank counts from a rank. It goes by the root mean square where the ranks have a longer tail than usual.
func (e *Evidence) meanRank(first float64) float64 {
	const usualRatio = 1.35
	var sum, squares float64
	for _, rank := range e.Ranks {
		place := float64(rank) - first + 0.5
		sum += place
		squares += float64(place * place)
	}
	count := float64(len(e.Ranks))
	return max(sum/count, math.Sqrt(squares/count)/usualRatio)
}

// Confidence weighs a search after Hits, which has not probed every list. listOf has the list of each slot.
func (q *Query) Confidence(listOf []uint32) (float64, error) {
	found, m := q.reader.found.items, q.Model
	if len(found) < min(MinJudged, q.Store.Matching(q.Mask)) {
		return 0, nil
	}
	ranked := q.ranked()
	e := Evidence{Probes: ranked[:q.Probes], Next: ranked[q.Probes], IsInnerProduct: m.Metric == store.InnerProduct}
	// Under inner product a centroid's score is its list's mean, so such a list has better results, if it may give any.
	worst := found[min(len(found), q.Wanted)-1].Score()
	if q.HasRadius {
		worst = max(worst, q.MaxScore)
		e.Slack = max(float64(q.MaxScore)-float64(found[len(found)-1].Score()), 0)
	}
	if m.Metric == store.InnerProduct && e.Next.Score() < worst {
		return 0, nil
	}
	if err := q.rankOf.Reserve(m.ListCount + 1); err != nil {
		return 0, err
	}
	for rank, list := range e.Probes {
		q.rankOf.Items[list.Number()] = uint32(rank)
	}
	var ranks [mostJudged]uint32
	e.Ranks = ranks[:0]
	judged := found
	if q.HasRadius { // The matches that it may still lack lie at the rim, and those in the middle say nothing of them.
		judged = found[max(len(found)-MinJudged, 0):]
	}
	samples := min(len(judged), mostJudged)
	for i := range samples {
		if list := listOf[judged[i*len(judged)/samples].Number()]; list != m.Outliers() {
			e.Ranks = append(e.Ranks, min(q.rankOf.Items[list], uint32(q.Probes-1)))
		}
	}
	result := found[JudgedPlace(m.Metric, min(len(found), q.Wanted))]
	e.Score = float64(result.Score())
	e.Distance = Distance(&q.Store.Vectors, q.Vector, result.Number(), result.Score())
	return e.Confidence(), nil
}

// JudgedPlace is that of the last of k results, since a few near ones must not vouch for the far ones that follow.
// Under inner product a result's distance goes by its length more than by its place, and the middle one is the more typical.
func JudgedPlace(metric store.Metric, k int) int {
	if metric == store.InnerProduct {
		return (k - 1) / 2
	}
	return k - 1
}

// Distance is that of a slot with a score, as Evidence takes it.
func Distance(v *store.Vectors, query []float32, slot uint32, score float32) float64 {
	return float64(score) - float64(v.BestScore(query, slot))
}
