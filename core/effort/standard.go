package effort

import (
	"cmp"
	"math"
)

// A calibrated effort suits queries like the stored vectors. Any other query shows how hard it is while it
// runs, and its search goes on until its confidence meets a standard. The constants here and in the
// formulas of confidence were fitted to some 160 kinds of query on 18 sets, like those of bench/hard_queries.py.

const (
	// A usual walk needs this share of the typical confidence, and of its own breadth.
	usualWalkShare = 0.4
	// A query counts as usual at an unlikeness of 0, and as unlike the data at 1. A typical query has this one.
	baseUnlikeness = -0.65
	// Unlikeness gains so much for each spread of remoteness above the typical one.
	remotenessWeight = 0.47
	// It gains so much for each factor of e by which confidence and fanout lie below the typical ones.
	confidenceWeight = 1.45
	fanoutWeight     = 1.3
	// The fewer misses are allowed, the less a query that only looks usual is trusted.
	strictnessWeight = 0.7

	// A usual search of lists needs this share of an unlike one's confidence, and at least this.
	usualListShare           = 0.42
	leastUsualListConfidence = 4
	// One that falls short of that needs more, by this power of its shortfall.
	listShortfallPower = 1.2
	// Beyond UsualK results, that power and an unlike search's need grow with this power of k.
	listKPower = 0.18

	// Demands grow with these powers of how much rarer misses have to be than by default.
	walkRecallPower = 0.45
	listRecallPower = 0.45
	// Below the default, the demand of lists falls more slowly, or unlike queries would pass for usual ones.
	lenientListPower = 0.15
	// These stand in for a profile that there was no memory or time to measure.
	unmeasuredWalkConfidence = 40
	unmeasuredListConfidence = 10
)

// A Standard sets the demands of the walks of one call. The zero Standard has none.
type Standard struct {
	unlike, means Demand
	centrality    Centrality
	// These are typical of walks to the nearest result, and to all of them.
	nearest, all Typical
	// strictness is the log of what the recall multiplies demands by.
	strictness float64
}

// Standard is for k results among the nearest depth nodes, with a recall below 1.
func (p *Profile) Standard(c *Centrality, k, depth int, recall float64) Standard {
	s := Standard{
		unlike:     p.Unlike.For(k),
		means:      c.Means.For(k),
		centrality: *c,
		nearest:    p.Typical[0],
		all:        p.typicalAt(depth),
	}
	if !p.Measured() {
		s.unlike.Confidence = unmeasuredWalkConfidence
	}
	s.strictness = walkRecallPower * math.Log(rarity(recall))
	factor := float32(math.Exp(s.strictness))
	s.unlike = s.unlike.times(factor)
	s.means = s.means.times(factor)
	s.all.Confidence = min(factor*s.all.Confidence, s.unlike.Confidence)
	return s
}

// Applies reports whether walks are held to the standard.
func (s *Standard) Applies() bool { return s.unlike.Confidence > 0 }

// Unlike is the demand for a query that is known to be unlike the data.
func (s *Standard) Unlike() Demand { return s.unlike }

// Demand is for a query whose walk shows some signs before it widens.
// It lies between that of a usual query and that of an unlike one, or of a mean.
func (s *Standard) Demand(signs Signs) Demand {
	if s.all.Confidence == 0 {
		return s.unlike
	}
	usual := Demand{usualWalkShare * s.all.Confidence, usualWalkShare * float32(signs.Breadth+1)}
	unlikeness := s.unlikeness(signs)
	asUnlike := usual.towards(s.unlike, unlikeness)
	asMean := usual.towards(s.means, s.centrality.Of(signs.Position, unlikeness))
	return asUnlike.Max(asMean)
}

// unlikeness says how unlike the data a query is. It may lie outside the range from 0 to 1.
func (s *Standard) unlikeness(signs Signs) float64 {
	excess := max(s.nearest.excess(signs.Nearest), s.all.excess(signs.Judged))
	unlikeness := baseUnlikeness + remotenessWeight*excess
	unlikeness += confidenceWeight * math.Log(float64(s.all.Confidence)/signs.Confidence)
	unlikeness += fanoutWeight * math.Log(float64(s.all.Fanout)/signs.Fanout)
	return unlikeness + strictnessWeight*s.strictness
}

// OfLists is the confidence that a search of lists for k neighbours needs, for a recall below 1.
// The further short of a usual query's it falls with its first probes, the more it is taken for one unlike the data.
func (p *Profile) OfLists(k int, recall, firstConfidence float64) float64 {
	unlike := float64(cmp.Or(p.Unlike.For(k).Confidence, unmeasuredListConfidence))
	usual := max(usualListShare*float64(p.Unlike.For(UsualK).Confidence), leastUsualListConfidence)
	measuredK := min(max(k, UsualK), Depth)
	kFactor := math.Pow(float64(measuredK)/UsualK, listKPower)
	unlike *= kFactor
	strictness := max(math.Pow(rarity(recall), listRecallPower), math.Pow(rarity(recall), lenientListPower))
	shortfall := max(strictness*usual/firstConfidence, 1)
	return strictness * min(usual*math.Pow(shortfall, listShortfallPower*kFactor), unlike)
}

// rarity is how many times rarer misses are at a recall than at the default.
func rarity(recall float64) float64 { return (1 - DefaultRecall) / (1 - recall) }

// First is the part of a calibrated effort for k neighbours that a walk starts with.
// Widening makes up the rest, and spends it on the queries that need it.
func First(effort, k int) int {
	percent := 80
	if k > 2*UsualK {
		percent = 93
	}
	roundedUp := (effort*percent + 99) / 100
	return max(roundedUp, k)
}
