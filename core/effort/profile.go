package effort

import (
	"math"
	"slices"
)

const (
	// Walks that end among ties have no confidence, which must not become the measure of others.
	leastTypicalConfidence = 4
	// The spread of remoteness reaches from the median to this quantile, and is kept within these limits.
	spreadQuantile          = 0.85
	leastSpread, mostSpread = 0.05, 1
	// No measured sign comes near these limits: one for confidence and fanout, and one for the others, which are logs or shares.
	implausibleRatio = 1e9
	implausibleSign  = 1e3
	// So many spreads make a query as unlike the data as any, or as like it.
	decisiveExcess = 5
)

// Signs are what a walk shows of its query before it widens.
type Signs struct {
	Confidence float64
	Breadth    int
	// Fanout is the rows that it has scored for each that it has expanded. It is low in a tight cluster.
	Fanout float64
	// A result's remoteness is its distance, as a share of that to a random vector. These are
	// the remoteness of the nearest result, and of the result by which the confidence is judged.
	Nearest, Judged float64
	// Position is measured only where there is a centre.
	Position Position
}

// A Typical has the medians of the signs of the default walks for some stored vectors. It is zero if those have none to show.
type Typical struct {
	Confidence, Fanout float32
	// Remoteness is the log odds of Signs.Judged, and Spread is how much that varies.
	Remoteness, Spread float32
}

func (t Typical) valid() bool {
	if t == (Typical{}) {
		return true
	}
	confidenceInRange := t.Confidence > 0 && t.Confidence < implausibleRatio
	fanoutInRange := t.Fanout > 0 && t.Fanout < implausibleRatio
	spreadInRange := t.Spread >= 0 && t.Spread <= mostSpread
	return confidenceInRange && fanoutInRange && spreadInRange && isPlausibleSign(t.Remoteness)
}

func isPlausibleSign(x float32) bool { return x > -implausibleSign && x < implausibleSign }

// TypicalOf sums up the signs of some walks.
func TypicalOf(walks []Signs) Typical {
	// A sample among its own duplicates says nothing of a new query.
	distinct := slices.DeleteFunc(slices.Clone(walks), func(signs Signs) bool { return signs.Judged == 0 })
	if len(distinct) == 0 {
		return Typical{}
	}
	var confidences, fanouts, remoteness []float64
	for _, signs := range distinct {
		confidences = append(confidences, signs.Confidence)
		fanouts = append(fanouts, signs.Fanout)
		remoteness = append(remoteness, logOdds(signs.Judged))
	}
	t := Typical{Fanout: quantile(fanouts, 0.5), Remoteness: quantile(remoteness, 0.5)}
	t.Confidence = max(quantile(confidences, 0.5), leastTypicalConfidence)
	t.Spread = min(max(quantile(remoteness, spreadQuantile)-t.Remoteness, leastSpread), mostSpread)
	return t
}

// quantile sorts the values in place.
func quantile(values []float64, share float64) float32 {
	slices.Sort(values)
	return float32(values[int(share*float64(len(values)))])
}

// logOdds stretches the shares near 1, where all remoteness lies in many dimensions. It stays finite at 1.
func logOdds(share float64) float64 { return math.Log(share / (1.05 - share)) }

// excess is by how many spreads a remoteness lies above the typical one.
func (t Typical) excess(remoteness float64) float64 {
	switch {
	case remoteness == 0:
		return -decisiveExcess
	case t.Spread == 0:
		return decisiveExcess
	}
	return max((logOdds(remoteness)-float64(t.Remoteness))/float64(t.Spread), -decisiveExcess)
}

// TypicalKs are the numbers of neighbours for which the typical walk is measured. Each is ten times the last.
var TypicalKs = [...]int{1, UsualK, Depth}

// A Profile tells the walks of usual queries from others. The zero Profile is not measured yet.
type Profile struct {
	Typical [len(TypicalKs)]Typical
	// Unlike gives queries unlike the data the default recall. It is all that an IVF index has.
	Unlike Demands
	// Discrete says that the stored vectors take few different values.
	Discrete bool
}

// Measured reports whether this is more than the zero Profile.
func (p *Profile) Measured() bool { return p.Unlike[0].Confidence > 0 && p.Unlike[1].Confidence > 0 }

// Valid reports whether the profile could have been measured.
func (p *Profile) Valid() bool {
	for _, t := range p.Typical {
		if !t.valid() {
			return false
		}
	}
	return p.Unlike.valid()
}

// typicalAt interpolates between the TypicalKs.
func (p *Profile) typicalAt(k int) Typical {
	place := math.Log10(float64(min(k, Depth)))
	below := min(int(place), len(p.Typical)-2)
	low, high := p.Typical[below], p.Typical[below+1]
	if low.Spread == 0 || high.Spread == 0 { // One of them is not measured.
		return p.Typical[int(math.Round(place))]
	}
	part := float32(place - float64(below))
	between := func(low, high float32) float32 { return low + float32(part*(high-low)) }
	return Typical{
		Confidence: between(low.Confidence, high.Confidence),
		Fanout:     between(low.Fanout, high.Fanout),
		Remoteness: between(low.Remoteness, high.Remoteness),
		Spread:     between(low.Spread, high.Spread),
	}
}
