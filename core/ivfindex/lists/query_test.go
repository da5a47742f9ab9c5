package lists

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"annpar/core/store"
)

// trueScore is that of a live slot, in float64.
func (f *fixture) trueScore(query []float64, slot uint32) float64 {
	if f.store.Metric == store.InnerProduct {
		return -dot(query, f.vectors[slot])
	}
	return squaredL2(query, f.vectors[slot])
}

// checkSearch probes one list for a random query, and then all. After each round it compares the hits with brute force.
func (f *fixture) checkSearch(k, workers int) {
	f.t.Helper()
	const sigmas = 12 // So many make the bounds of product codes certain.
	request := Request{Store: &f.store, Mask: &store.Mask{}, K: k, MaxScore: store.Unbounded, Sigmas: sigmas, Workers: workers}
	vector := f.draw()
	model := f.lists.Model
	q := TakeQuery()
	defer q.GiveBack()
	f.must(q.Start(&request, model, vector))

	f.must(f.lists.Probe(q, 1))
	best := f.bestList(f.exact(vector))
	probed := slices.DeleteFunc(f.liveSlots(), func(slot uint32) bool {
		list := f.lists.Assignments.Items[slot]
		return list != best && list != model.Outliers()
	})
	f.checkHits(q, f.exact(vector), probed)

	f.must(f.lists.Probe(q, model.ListCount))
	f.checkHits(q, f.exact(vector), f.liveSlots())
}

// bestList is the one that a query should probe first.
func (f *fixture) bestList(query []float64) (best uint32) {
	model := f.lists.Model
	if model.Metric != store.InnerProduct {
		best, _ = nearestCentroid(model, query)
		return best
	}
	for list := range uint32(model.ListCount) {
		if dot(query, widen(model.Centroid(list))) > dot(query, widen(model.Centroid(best))) {
			best = list
		}
	}
	return best
}

// checkHits ends a round, and verifies that its hits are the best of some slots. Near ties may fall either way.
func (f *fixture) checkHits(q *Query, query []float64, slots []uint32) {
	f.t.Helper()
	hits, err := q.Hits()
	f.must(err)
	var want []float64
	for _, slot := range slots {
		want = append(want, f.trueScore(query, slot))
	}
	slices.Sort(want)
	want = want[:min(q.K, len(want))]
	if len(hits) != len(want) {
		f.t.Fatalf("%d probes found %d hits; expected %d", q.Probes, len(hits), len(want))
	}
	for i, hit := range hits {
		slot := uint32(hit.ID)
		if !slices.Contains(slots, slot) {
			f.t.Fatalf("%d probes found slot %d, which is removed or in another list", q.Probes, slot)
		}
		tolerance := 1e-4 * max(math.Abs(want[i]), 1)
		isRightSlot := math.Abs(f.trueScore(query, slot)-want[i]) <= tolerance
		isRightScore := math.Abs(float64(hit.Score)-want[i]) <= tolerance
		if !isRightSlot || !isRightScore {
			f.t.Fatalf("hit %d of %d probes is %v; expected a score of %v", i, q.Probes, hit, want[i])
		}
	}
}

func TestProbesAgreeWithBruteForce(t *testing.T) {
	for metric, name := range store.MetricNames {
		for _, product := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s product=%v", name, product), func(t *testing.T) {
				f := newFixture(t, store.Metric(metric))
				f.add(1000, f.draw)
				f.build(Host{}, 12, product)
				f.insert(300)
				f.remove(f.pick(300))
				f.tidy()
				f.remove(f.pick(100)) // These keep their entries.
				if f.lists.Model.isInnerProduct() && f.lists.length(f.lists.Model.Outliers()) == 0 {
					t.Fatal("the test has no outliers")
				}
				for i := range 6 {
					for _, k := range []int{1, 10, 150} {
						f.checkSearch(k, 1+i%3)
					}
				}
			})
		}
	}
}
