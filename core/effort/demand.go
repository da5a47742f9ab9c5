package effort

import "math"

const (
	// Calibration makes up some kinds of query that are unlike the data, and aims for this share of misses in each.
	unlikeMisses = 0.013
	// It then multiplies the demand by this margin, since those queries are few.
	unlikeMargin = 1.3
	// mostConfidence and mostBreadth are the limits of a Demand.
	mostConfidence = 100
	mostBreadth    = 1 << 14
	// Real queries can be harder than any that are made up, so a demand is never below these.
	leastWalkConfidence = 20
	leastListConfidence = 6.5
	leastBreadth        = 16
	// The search for a demand raises it by these factors at a time.
	confidenceStep = 1.05
	breadthStep    = 1.2
)

// A Demand is what a search has to reach before it stops.
type Demand struct {
	// Confidence is a search's own measure of how unlikely it is to have missed a neighbour.
	Confidence float32
	// Breadth is how many candidates a walk has to expand. The neighbours of a query
	// between clusters can hide from a walk that looks sure, and only breadth finds those.
	Breadth float32
}

// DemandKs are the numbers of neighbours that demands are measured for. A k of 1 needs
// its own, since the nearest neighbour hides more often than the average one of ten.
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

func (d *Demands) valid() bool { return d[0].valid() && d[1].valid() }

func (d Demand) valid() bool {
	confidenceInRange := d.Confidence >= 0 && d.Confidence <= unlikeMargin*mostConfidence
	breadthInRange := d.Breadth >= 0 && d.Breadth <= unlikeMargin*mostBreadth
	return confidenceInRange && breadthInRange
}

// Max is the demand that meets both of two.
func (d Demand) Max(other Demand) Demand {
	return Demand{max(d.Confidence, other.Confidence), max(d.Breadth, other.Breadth)}
}

func (d Demand) times(factor float32) Demand {
	return Demand{factor * d.Confidence, factor * d.Breadth}
}

// towards goes a share of the way to another demand, on a logarithmic scale.
func (d Demand) towards(other Demand, share float64) Demand {
	if share <= 0 {
		return d
	}
	between := func(from, to float32) float32 {
		factor := math.Pow(float64(to/from), min(share, 1))
		return from * float32(factor)
	}
	return Demand{between(d.Confidence, other.Confidence), between(d.Breadth, other.Breadth)}
}

// Shortfall is roughly the factor by which a search has to widen to meet the demand. At 1 or less, the demand is met.
func (d Demand) Shortfall(confidence float64, breadth int) float64 {
	return max(float64(d.Confidence)/confidence, float64(d.Breadth)/float64(max(breadth, 1)))
}

// A History is the rounds of one search for UsualK neighbours. After the last it is taken to miss none.
type History []Round

// A Round is the state of a search at one of the points where it could have stopped.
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
		for breadth := float32(leastBreadth); breadth <= mostBreadth; breadth *= breadthStep {
			d := raised(Demand{leastWalkConfidence, breadth}, i, kinds)
			suffices := d.Confidence < mostConfidence
			isLastResort := breadthStep*breadth > mostBreadth
			if !suffices && !isLastResort {
				continue
			}
			cost := costOf(d, kinds)
			if cost < leastCost {
				leastCost = cost
				demands[i] = d.times(unlikeMargin)
			}
		}
	}
	return demands
}

// ListDemands is WalkDemands for searches of lists, which need no breadth.
func ListDemands(kinds [][]History) (demands Demands) {
	for i := range demands {
		d := raised(Demand{Confidence: leastListConfidence}, i, kinds)
		demands[i] = d.times(unlikeMargin)
	}
	return demands
}

// raised is a demand with as much more confidence as every kind needs, for each of DemandKs[first:].
func raised(d Demand, first int, kinds [][]History) Demand {
	for _, searches := range kinds {
		for d.Confidence < mostConfidence && missesTooMany(d, first, searches) {
			d.Confidence = min(confidenceStep*d.Confidence, mostConfidence)
		}
	}
	return d
}

// missesTooMany reports whether some searches would miss too much under a demand, for any of DemandKs[first:].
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
		allowed := max(unlikeMisses*float64(DemandKs[i]*len(searches)), 1)
		if float64(total[i]) > allowed {
			return true
		}
	}
	return false
}

// costOf sums the logs of the searches' breadths under a demand, so that doubling any search costs the same.
// It sums whole numbers, since threads have listed the searches in any order.
func costOf(d Demand, kinds [][]History) (cost int) {
	const resolution = 1024
	for _, searches := range kinds {
		for _, history := range searches {
			_, breadth := history.under(d)
			cost += int(resolution * math.Log(1+breadth))
		}
	}
	return cost
}
