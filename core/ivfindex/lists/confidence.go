package lists

import (
	"math"
	"slices"

	"annpar/core/simd"
	"annpar/core/store"
)

// A search that is not told how many lists to probe goes on until it is confident. It judges that by its own results:
// if they all came from its first few lists, and the next list is much further off, then more probes would find little.

const (
	// MinJudged is the fewest results that a search looks for, to have enough to judge by.
	MinJudged = 16
	// Of more results than this, an even sample is judged.
	maxJudged = 128
	// The margin counts with the first power while it is over 1. Below that it counts with the
	// second, divided by the number of lists that gave results, since few lists are little proof.
	widePower, narrowPower = 0.6, 2
	// Many probes prove a little less than their number suggests.
	referenceProbes, probesPower = 55, -0.1
)

// Evidence is what a search has found after some probes.
type Evidence struct {
	Probes []Key // the lists that it has scanned, in order, without the outliers
	Next   Key   // the first that it has not
	// Ranks has the index in Probes of the list of each judged result, except for outliers. Confidence sorts it.
	Ranks []uint32
	// Score and Distance are those of the result at the JudgedPlace.
	Score, Distance float64
	// Slack is how far a search's radius reaches past all that it has found. A further list may lie in there.
	Slack          float64
	IsInnerProduct bool
}

// Confidence is high for a search that has gone far beyond the lists that gave its results. It is
// about the probes over the results' mean rank, which differs little between kinds of query at one recall.
// The margin between those lists' centroids and the next then raises or lowers it.
func (e *Evidence) Confidence() float64 {
	if len(e.Ranks) == 0 { // Only outliers were found, which count as lying in the middle of the first list.
		return 2 * float64(len(e.Probes))
	}
	slices.Sort(e.Ranks)
	centroidScore, lists := e.sources()

	// Lists before the first result are empty or forbidden. They count as no probes, as far as many results agree on that.
	barren := float64(e.Ranks[0]) * (lists - 1) / (lists + 1)
	probes := float64(len(e.Probes)) - barren
	overshoot := math.Pow(probes/referenceProbes, probesPower) * probes / e.meanRank(barren)

	gap := float64(e.Next.Score()) - centroidScore - e.Slack
	if gap <= 0 || math.IsNaN(gap) {
		return 0
	}
	const leastScale = 1e-4 // of the gap, which keeps the margin finite
	margin := gap / max(e.marginScale(centroidScore), gap*leastScale)
	if margin > 1 {
		return overshoot * math.Pow(margin, widePower)
	}
	return overshoot * math.Pow(margin, narrowPower/lists)
}

// sources returns the mean score of the results' centroids, and how many lists gave results. The ranks must be sorted.
func (e *Evidence) sources() (centroidScore, lists float64) {
	for i, rank := range e.Ranks {
		centroidScore += float64(e.Probes[rank].Score()) / float64(len(e.Ranks))
		if i == 0 || rank != e.Ranks[i-1] {
			lists++
		}
	}
	return centroidScore, lists
}

// marginScale is the gap that makes a margin of 1, where the results' centroids have some score.
func (e *Evidence) marginScale(centroidScore float64) float64 {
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

// meanRank counts from a first rank. It goes by the root mean square where the ranks have a longer tail than usual.
func (e *Evidence) meanRank(first float64) float64 {
	const usualRatio = 1.35 // of the root mean square to the mean
	var sum, squares float64
	for _, rank := range e.Ranks {
		place := float64(rank) - first + 0.5
		sum += place
		squares += float64(place * place)
	}
	count := float64(len(e.Ranks))
	return max(sum/count, math.Sqrt(squares/count)/usualRatio)
}

// Confidence weighs a search after Hits, which has not probed every list. assignments has the list of each slot.
func (q *Query) Confidence(assignments []uint32) (float64, error) {
	found := q.reader.found.items
	if len(found) < min(MinJudged, q.Store.Matching(q.Mask)) {
		return 0, nil
	}
	ranked := q.ranked()
	e := Evidence{Probes: ranked[:q.Probes], Next: ranked[q.Probes], IsInnerProduct: q.Model.isInnerProduct()}
	wanted := min(len(found), q.Wanted)
	worst := found[wanted-1].Score()
	judged := found
	if q.HasRadius {
		worst = max(worst, q.MaxScore)
		e.Slack = max(float64(q.MaxScore)-float64(found[len(found)-1].Score()), 0)
		// The matches that it may still lack lie at the rim, and those in the middle say nothing of them.
		judged = found[max(len(found)-MinJudged, 0):]
	}
	// Under inner product a centroid's score is its list's mean. If that beats a result, so does some vector there.
	if e.IsInnerProduct && e.Next.Score() < worst {
		return 0, nil
	}

	if err := q.rankOf.Reserve(q.Model.ListCount + 1); err != nil {
		return 0, err
	}
	var ranks [maxJudged]uint32
	e.Ranks = q.appendRanks(ranks[:0], judged, assignments)
	result := found[JudgedPlace(q.Model.Metric, wanted)]
	e.Score = float64(result.Score())
	e.Distance = Distance(&q.Store.Vectors, q.Vector, result.Number(), result.Score())
	confidence := e.Confidence()
	if len(e.Ranks) > 0 {
		q.middleList = e.Probes[e.Ranks[len(e.Ranks)/2]].Number()
	}
	return confidence, nil
}

// Trust says how far the last Confidence is to be believed, from 0 to 1. It is low for a query that lies much nearer to the centre
// of the data than the centroids of its results do, as a mean of stored vectors does. The cells of far centroids
// reach to the centre too, and each holds so few neighbours that no sign of them shows.
func (q *Query) Trust() float64 {
	// These are shares of the centroid's squared distance from the centre.
	const noTrust, fullTrust = 0.4, 0.8
	m := q.Model
	if m.Metric != store.L2 || q.middleList == None {
		return 1
	}
	centre, residual := m.Centroid(m.Outliers()), q.residual.Sized(m.Width)
	own, _ := simd.Subtract(q.Vector, centre, 1, residual)
	centroids, _ := simd.Subtract(m.Centroid(q.middleList), centre, 1, residual)
	if own >= centroids {
		return 1
	}
	share := own * own / (centroids * centroids)
	return min(max((share-noTrust)/(fullTrust-noTrust), 0), 1)
}

// appendRanks appends the rank of the list of each result in an even sample, except for outliers.
func (q *Query) appendRanks(ranks []uint32, results []Key, assignments []uint32) []uint32 {
	for rank, list := range q.ranked()[:q.Probes] {
		q.rankOf.Items[list.Number()] = uint32(rank)
	}
	lastRank := uint32(q.Probes - 1)
	samples := min(len(results), maxJudged)
	for i := range samples {
		slot := results[i*len(results)/samples].Number()
		if list := assignments[slot]; list != q.Model.Outliers() {
			ranks = append(ranks, min(q.rankOf.Items[list], lastRank))
		}
	}
	return ranks
}

// JudgedPlace is that of the last of k results, since a few near ones must not vouch for the far ones that follow.
// Under inner product a result's distance goes by its length more than by its place, and the middle one is the more typical.
func JudgedPlace(metric store.Metric, k int) int {
	if metric == store.InnerProduct {
		return (k - 1) / 2
	}
	return k - 1
}

// Distance is how far a slot's score lies above the best that its vector's length allows. It is never much below 0.
func Distance(v *store.Vectors, query []float32, slot uint32, score float32) float64 {
	return float64(score) - float64(v.BestScore(query, slot))
}
