package effort

import "testing"

func TestOnlyQueriesWithinTheInnerVectorsCountAsMeans(t *testing.T) {
	var distances []float64
	for i := range 100 {
		distances = append(distances, 10+float64(i)/10)
	}
	c := CentralityOf(distances, Demands{{50, 200}, {50, 200}})
	for distance, wanted := range map[float64]float64{0: 1, 5: 1, 12: 0, 1e30: 0} {
		if found := c.Of(distance); found != wanted {
			t.Errorf("a query at %v counts as %v, not %v", distance, found, wanted)
		}
	}
	if part := c.Of(10.5); part <= 0 || part >= 1 {
		t.Errorf("one among the innermost counts as %v", part)
	}
}

func TestNoVectorOfASphereCountsAsAMean(t *testing.T) {
	c := CentralityOf([]float64{0.995, 0.998, 1, 1, 1, 1.002, 1.005}, Demands{})
	if found := c.Of(0.99); found != 0 || !c.Valid() {
		t.Errorf("it counts as %v", found)
	}
}
