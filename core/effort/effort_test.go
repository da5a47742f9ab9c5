package effort

import (
	"math"
	"testing"

	"annpar/core/store"
)

// measured has 1,000 samples, each of which finds all its neighbours from some effort on.
func measured(needs func(quantile float64) float64) Calibration {
	truth, all := make([]float32, Depth), make([]store.Hit, Depth)
	var total Tally
	for sample := range 1000 {
		var tally Tally
		for stage, effort := range Stages {
			found := all
			if float64(effort) < needs((float64(sample)+0.5)/1000) {
				found = nil
			}
			if tally.Record(stage, found, truth) {
				break
			}
		}
		total.Add(&tally)
	}
	return Calibration{Size: 1 << 20, Stored: total.Curve()}
}

func TestEffortFollowsTheMisses(t *testing.T) {
	c := measured(func(quantile float64) float64 { return 20 / math.Sqrt(quantile) })
	for _, recall := range []float64{0.9, 0.99, 0.999} {
		needed := 20 / math.Sqrt(1-recall)
		if got := float64(c.Effort(10, 1<<20, recall)); got < needed || got > 1.7*needed {
			t.Errorf("recall %v gets effort %v, and needs %.0f", recall, got, needed)
		}
	}
	if usual := c.Effort(10, 1<<20, 0.99); c.Effort(10, 3<<19, 0.99) <= usual || c.Effort(5000, 1<<20, 0.5) < 5000 {
		t.Error("effort does not grow with the index, or with k")
	}
}

func TestNoMissInTheSampleIsNoProof(t *testing.T) {
	c := measured(func(float64) float64 { return 0 })
	if c.Effort(1, 1<<20, 0.99999) < 3*c.Effort(1, 1<<20, 0.99) {
		t.Error("a recall beyond what the sample can show gets no more effort")
	}
}

func TestARecallNeverReachedIsOutOfReach(t *testing.T) {
	c := measured(func(quantile float64) float64 { return math.Floor(quantile/0.95) * 1e9 })
	if c.Effort(10, 1<<20, 0.99) != OutOfReach || c.Effort(500, 1<<20, 0.99) != OutOfReach || c.Effort(10, 1<<20, 0.9) != 10 {
		t.Error("with 5% never found, only recalls over 0.95 should be out of reach")
	}
}
