package effort

import "math"

const (
	// Calibration aims for this share of misses among its samples of each unlike kind, and adds this margin, since they are few.
	unlikeMisses, unlikeMargin = 0.013, 1.3
	// mostConfidence and mostBreadth are the limits of a Demand.
	mostConfidence = 100
	mostBreadth    = 1 << 14
	// Real queries can be harder than any that are made up, so a demand is never below these.
	leastWalkConfidence, leastListConfidence = 20, 6.5
)

// A Demand is what a search has to reach before it stops.
type Demand struct {
	Confidence float32
	// Breadth is how many candidates a walk has to expand. The neighbours of a query
	// between clusters can hide from a walk that looks sure, and only breadth finds those.
	Breadth float32
}

// DemandKs are the numbers of neighbours that demands are measured for. The very nearest hides more often than its share of ten.
var DemandKs = [...]int{1, UsualK}

// Demands are for each of DemandKs.
type Demands [len(DemandKs)]Demand

// For is the demand for k neighbours.
func (d *Demands) For(k int) Demand {
	if k < UsualK/2 {
		return d[0]
	}
	return d[1]
}

func (d Demand) valid() bool {
	return d.Confidence >= 0 && d.Confidence <= unlikeMargin*mostConfidence && d.Breadth >= 0 && d.Breadth <= unlikeMargin*mostBreadth
}

// Max is the demand that meets both of two.
func (d Demand) Max(other Demand) Demand {
	return Demand{max(d.Confidence, other.Confidence), max(d.Breadth, other.Breadth)}
}

func (d Demand) times(factor float32) Demand {
	return Demand{factor * d.Confidence, factor * d.Breadth}
}

// towards goes a share of the way to another demand, by factors.
func (d Demand) towards(other Demand, share float64) Demand {
	if share <= 0 {
		return d
	}
	between := func(low, high float32) float32 { return low * float32(math.Pow(float64(high/low), min(share, 1))) }
	return Demand{between(d.Confidence, other.Confidence), between(d.Breadth, other.Breadth)}
}

// Shortfall is about how many times its cost so far a search needs to meet the demand. Up to 1, it has.
func (d Demand) Shortfall(confidence float64, breadth int) float64 {
	return max(float64(d.Confidence)/confidence, float64(d.Breadth)/float64(max(breadth, 1)))
}

// A History is the rounds of one search for UsualK neighbours. After the last it is taken to miss none.
type History []Round

// A Round is a search as it stood each time that it stopped.
type Round struct {
	Signs
	Misses Misses
}

// Misses are for each of DemandKs.
type Misses [len(DemandKs)]int

// under is what a search would have missed under a demand, and its breadth in the end.
func (h History) under(d Demand) (misses Misses, breadth float64) {
	for _, round := range h {
		shortfall := d.Shortfall(round.Confidence, round.Breadth)
		if shortfall <= 1 {
			return round.Misses, float64(round.Breadth)
		}
		breadth = shortfall * float64(round.Breadth)
	}
	return Misses{}, breadth
}

// WalkDemands are the cheapest that give each of some kinds of query the default recall.
func WalkDemands(kinds [][]History) (demands Demands) {
	for i := range demands {
		leastCost := math.MaxInt
		for breadth := float32(16); breadth <= mostBreadth; breadth *= 1.2 {
			d := raised(Demand{leastWalkConfidence, breadth}, i, kinds)
			suffices := d.Confidence < mostConfidence || 1.2*breadth > mostBreadth
			if cost := costOf(d, kinds); suffices && cost < leastCost {
				demands[i], leastCost = Demand{unlikeMargin * d.Confidence, unlikeMargin * d.Breadth}, cost
			}
		}
	}
	return demands
}

// ListDemands is WalkDemands for searches of lists, which need no breadth.
func ListDemands(kinds [][]History) (demands Demands) {
	for i := range demands {
		demands[i].Confidence = unlikeMargin * raised(Demand{Confidence: leastListConfidence}, i, kinds).Confidence
	}
	return demands
}

// raised is a demand with as much more confidence as every kind needs, for the DemandKs from the given one on.
func raised(d Demand, first int, kinds [][]History) Demand {
	for _, searches := range kinds {
		for d.Confidence < mostConfidence && missesTooMany(d, first, searches) {
			d.Confidence = min(1.05*d.Confidence, mostConfidence)
		}
	}
	return d
}

func missesTooMany(d Demand, first int, searches []History) bool {
	var total Misses
	for _, history := range searches {
		misses, _ := history.under(d)
		for i := range total {
			total[i] += misses[i]
		}
	}
	for i := first; i < len(total); i++ {
		// One miss shows nothing, however few the searches.
		if float64(total[i]) > max(unlikeMisses*float64(DemandKs[i]*len(searches)), 1) {
			return true
		}
	}
	return false
}

// costOf weighs a factor in one search's breadth as much as that factor in another's.
// It sums whole numbers, since threads have listed the searches in any order.
func costOf(d Demand, kinds [][]History) (cost int) {
	for _, searches := range kinds {
		for _, history := range searches {
			_, breadth := history.under(d)
			cost += int(1024 * math.Log(1+breadth))
		}
	}
	return cost
}
