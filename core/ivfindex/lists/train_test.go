package lists

import (
	"math"
	"slices"
	"testing"

	"annpar/core/store"
)

// mean is that of some live slots, in float64.
func (f *fixture) mean(slots []uint32) []float64 {
	mean := make([]float64, testDim)
	for _, slot := range slots {
		for i, x := range f.vectors[slot] {
			mean[i] += x / float64(len(slots))
		}
	}
	return mean
}

// byNearestCentroid groups some live slots by brute force.
func (f *fixture) byNearestCentroid(m *Model, slots []uint32) map[uint32][]uint32 {
	members := map[uint32][]uint32{}
	for _, slot := range slots {
		list, _ := nearestCentroid(m, f.vectors[slot])
		members[list] = append(members[list], slot)
	}
	return members
}

// With fewer lists than clusters, k-means converges within its rounds. Each centroid is then the mean of the vectors nearest to it.
func TestTrainingReachesAFixedPoint(t *testing.T) {
	for metric, name := range store.MetricNames {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Metric(metric))
			sample := f.add(600, f.draw)
			model := f.train(Training{Sample: sample, ListCount: 3})
			defer model.Release()
			members := f.byNearestCentroid(model, sample)
			for list := range uint32(model.ListCount) {
				if off := squaredL2(widen(model.Centroid(list)), f.mean(members[list])); off > 1e-9 {
					t.Errorf("centroid %d lies %g from the mean of its %d vectors", list, math.Sqrt(off), len(members[list]))
				}
			}
		})
	}
}

func TestTheReachHoldsNineHeldOutVectorsInTen(t *testing.T) {
	f := newFixture(t, store.L2)
	sample := f.add(200, f.draw) // It is so small that its own vectors lie much nearer.
	heldOut := f.add(1000, f.draw)
	model := f.train(Training{Sample: sample, HeldOut: heldOut, ListCount: 40})
	defer model.Release()
	within := 0
	for _, slot := range heldOut {
		if _, distance := nearestCentroid(model, f.vectors[slot]); distance <= float64(model.Reach) {
			within++
		}
	}
	if within < 898 || within > 902 {
		t.Errorf("%d of 1000 lie within the reach; expected 900", within)
	}
}

// Half of the first centroids are the same vector, and all but one of those get no members.
func TestTrainingReseedsEmptyLists(t *testing.T) {
	const listCount = 20
	f := newFixture(t, store.L2)
	f.add(400, f.draw)
	f.add(400, func() []float32 { return slices.Repeat([]float32{50}, testDim) })
	model := f.train(Training{Sample: f.liveSlots(), ListCount: listCount})
	defer model.Release()
	if used := len(f.byNearestCentroid(model, f.liveSlots())); used < listCount-1 {
		t.Errorf("only %d of %d lists have members", used, listCount)
	}
}

func TestTrainingDependsOnTheSeedAlone(t *testing.T) {
	f := newFixture(t, store.L2)
	f.add(500, f.draw)
	centroids := func(seed uint64) []float32 {
		model := f.train(Training{Sample: f.liveSlots(), ListCount: 16, Seed: seed})
		defer model.Release()
		return slices.Clone(model.Centroids.Items)
	}
	if !slices.Equal(centroids(1), centroids(1)) {
		t.Error("one seed gave two models")
	}
	if slices.Equal(centroids(1), centroids(2)) {
		t.Error("two seeds gave one model")
	}
}

func TestAScrubbedCentroidStandsForLiveVectorsAlone(t *testing.T) {
	f := newFixture(t, store.L2)
	live := f.add(20, func() []float32 { return f.near(f.centres[0], 1) })
	removed := f.add(20, func() []float32 { return f.near(f.centres[1], 1) })
	f.build(Host{}, 1, false)
	f.remove(removed)
	before := slices.Clone(f.lists.Model.Centroid(0))

	saved, err := f.lists.Scrubbed(&f.store, live)
	f.must(err)
	defer saved.Release()
	if off := squaredL2(widen(saved.Model.Centroid(0)), f.mean(live)); off > 1e-9 {
		t.Errorf("the saved centroid lies %g from the mean of the live vectors", math.Sqrt(off))
	}
	if !slices.Equal(f.lists.Model.Centroid(0), before) {
		t.Error("the centroid in use has moved")
	}
}
