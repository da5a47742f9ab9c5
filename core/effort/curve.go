package effort

import "math"

// A Curve is the share of neighbours that are missed, for each k and stage. The zero Curve asks for no effort.
type Curve [len(ks)][len(Stages)]float32

// Starting turns the curve of searches that go on until they are sure into one for choosing their first effort.
// first is the curve of that effort alone. It may miss a few times the share that the default recall allows. For
// a lower recall, searches go on much less than they did in the calibration, so it has to do nearly all by itself.
func (c Curve) Starting(first Curve) Curve {
	// The weight of first rises from the least to 1 between these two shares of misses.
	const leastWeight = 0.25
	const leastWeightAt, fullWeightAt = 0.032, 0.044
	for i := range c {
		for stage, share := range first[i] {
			part := min(max((share-leastWeightAt)/(fullWeightAt-leastWeightAt), 0), 1)
			weight := leastWeight + float32(part*(1-leastWeight))
			c[i][stage] = max(c[i][stage], weight*share)
		}
	}
	return c
}

// Max is a curve that asks for the effort of whichever of two needs more.
func (c Curve) Max(other Curve) Curve {
	for i := range c {
		for stage, share := range other[i] {
			c[i][stage] = max(c[i][stage], share)
		}
	}
	return c
}

// Valid reports whether the curve holds shares.
func (c *Curve) Valid() bool {
	for i := range c {
		for _, share := range c[i] {
			if !(share >= 0 && share <= 1) {
				return false
			}
		}
	}
	return true
}

// crossing is the effort at which the i-th k misses the allowed share.
func (c *Curve) crossing(i int, allowed float64) float64 {
	for stage, share := range c[i] {
		if float64(share) > allowed {
			continue
		}
		if stage == 0 || share == 0 {
			return float64(Stages[stage])
		}
		before := float64(c[i][stage-1])
		part := math.Log(before/allowed) / math.Log(before/float64(share))
		return float64(Stages[stage-1]) + part*float64(Stages[stage]-Stages[stage-1])
	}
	return OutOfReach
}

// effort is that at which any k misses the allowed share. It interpolates between the ks.
func (c *Curve) effort(k int, allowed float64) float64 {
	upper := 0
	for upper < len(ks)-1 && ks[upper] < k {
		upper++
	}
	high := c.crossing(upper, allowed)
	if ks[upper] == k {
		return high
	}
	if k > Depth { // Effort is concave in k, so a straight line errs on the safe side.
		slope := (high - c.crossing(usualIndex, allowed)) / (Depth - UsualK)
		return high + max(slope, 1)*float64(k-Depth)
	}
	low := c.crossing(upper-1, allowed)
	return low + (high-low)*float64(k-ks[upper-1])/float64(ks[upper]-ks[upper-1])
}
