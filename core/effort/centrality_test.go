package effort

import "testing"

func centralityAt(distances ...float64) Centrality {
	var values []float64
	for _, distance := range distances {
		values = append(values, Nearness(distance))
	}
	return Centrality{Nearness: SpreadOf(values)}
}

func TestOnlyQueriesWithinTheInnerVectorsCountAsMeans(t *testing.T) {
	var distances []float64
	for i := range 100 {
		distances = append(distances, 10+float64(i)/10)
	}
	c := centralityAt(distances...)
	for distance, wanted := range map[float64]float64{0: 1, 5: 1, 12: 0, 1e30: 0} {
		if found := c.Of(Position{Nearness: Nearness(distance)}, baseUnlikeness); found != wanted {
			t.Errorf("a query at %v counts as %v, not %v", distance, found, wanted)
		}
	}
	if part := c.Of(Position{Nearness: Nearness(9.9)}, baseUnlikeness); part <= 0 || part >= 1 {
		t.Errorf("one among the innermost counts as %v", part)
	}
	if part := c.Of(Position{Nearness: Nearness(12)}, 1); part <= 0 {
		t.Errorf("one that is unlike the data, and a little further out, counts as %v", part)
	}
}

func TestNoVectorOfASphereCountsAsAMean(t *testing.T) {
	c := centralityAt(0.995, 0.998, 1, 1, 1, 1.002, 1.005)
	if found := c.Of(Position{Nearness: Nearness(0.99)}, baseUnlikeness); found != 0 || !c.Valid() {
		t.Errorf("it counts as %v", found)
	}
}

func TestInwardnessIsTheShareOfTheWayToTheCentre(t *testing.T) {
	for _, c := range []struct{ queryToMean, meanToCentre, queryToCentre, wanted float64 }{
		{1, 4, 3, 0.25},
		{1, 4, 5, -0.25},
		{3, 4, 5, 0}, // to the side
		{0, 0, 0, 0},
		{2, 0, 1, 1},
	} {
		if found := Inwardness(c.queryToMean, c.meanToCentre, c.queryToCentre); found != c.wanted {
			t.Errorf("%+v gives %v", c, found)
		}
	}
}
