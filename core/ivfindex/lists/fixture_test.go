package lists

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	testDim      = 20
	testSlots    = 8192
	testClusters = 6
)

var oneThread = parallel.Budget{Threads: 1}

// A fixture is a store and its lists on the CPU, with a plain record of what they should hold.
type fixture struct {
	t       *testing.T
	random  *rand.Rand
	centres [][]float32
	store   store.Store
	lists   Lists

	vectors map[uint32][]float64 // of the live slots, as the metric compares them
	lag     uint64               // how many versions the oldest search is behind
}

// newFixture makes an empty store, which is freed with its lists at the end of the test.
func newFixture(t *testing.T, metric store.Metric) *fixture {
	f := &fixture{t: t, random: rand.New(rand.NewPCG(1, 1)), vectors: map[uint32][]float64{}}
	for range testClusters {
		f.centres = append(f.centres, f.near(make([]float32, testDim), 4))
	}
	f.store.Vectors = store.Vectors{Metric: metric, Dim: testDim}
	f.must(f.store.Grow(testSlots))
	t.Cleanup(func() {
		f.lists.Release()
		arena.ReleaseAll(f.store.Arrays())
	})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) near(centre []float32, spread float64) []float32 {
	vector := slices.Clone(centre)
	for i := range vector {
		vector[i] += float32(spread * f.random.NormFloat64())
	}
	return vector
}

// draw makes a vector in one of the clusters, or now and then far from all.
func (f *fixture) draw() []float32 {
	spread := 1.0
	if f.random.IntN(50) == 0 {
		spread = 10
	}
	return f.near(f.centres[f.random.IntN(testClusters)], spread)
}

// exact is a vector in float64, with a length of 1 under cosine.
func (f *fixture) exact(vector []float32) []float64 {
	wide := widen(vector)
	if f.store.Metric == store.Cosine {
		length := math.Sqrt(dot(wide, wide))
		for i := range wide {
			wide[i] /= length
		}
	}
	return wide
}

func widen(vector []float32) []float64 {
	wide := make([]float64, testDim)
	for i := range wide {
		wide[i] = float64(vector[i])
	}
	return wide
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func squaredL2(a, b []float64) (sum float64) {
	for i := range a {
		sum += (a[i] - b[i]) * (a[i] - b[i])
	}
	return sum
}

// nearestCentroid is found by brute force.
func nearestCentroid(m *Model, vector []float64) (nearest uint32, distance float64) {
	distance = math.Inf(1)
	for list := range uint32(m.ListCount) {
		if d := squaredL2(vector, widen(m.Centroid(list))); d < distance {
			nearest, distance = list, d
		}
	}
	return nearest, distance
}

// admit makes a slot that has its vector visible. Its id is its number.
func (f *fixture) admit(slot uint32, vector []float32) {
	f.store.Admit(slot, int64(slot), f.store.Version)
	f.store.Live++
	f.vectors[slot] = f.exact(vector)
}

// add puts n vectors in the store alone, and returns their slots.
func (f *fixture) add(n int, draw func() []float32) (slots []uint32) {
	for range n {
		slot := uint32(f.store.Count)
		vector := draw()
		f.must(f.store.Set(slot, vector, new(store.Buffer)))
		f.admit(slot, vector)
		slots = append(slots, slot)
	}
	return slots
}

func (f *fixture) liveSlots() []uint32 { return slices.Sorted(maps.Keys(f.vectors)) }

func (f *fixture) train(training Training) *Model {
	training.Vectors = &f.store.Vectors
	model, _, err := Train(Host{}, training, oneThread)
	f.must(err)
	return model
}

// build trains on the store's vectors, and fills lists with them.
func (f *fixture) build(device Host, listCount int, product bool) {
	model := f.train(Training{Sample: f.liveSlots(), ListCount: listCount, Product: product})
	f.lists = NewLists(model, 32, Counts{})
	f.must(f.lists.Open(device, testSlots))
	f.must(f.lists.Assign(&f.store.Vectors, f.liveSlots(), Demand{}, oneThread))
	f.must(f.lists.Fill(&f.store, f.liveSlots(), oneThread))
}

// oldest is the oldest version that a search may have.
func (f *fixture) oldest() uint64 { return f.store.Version - min(f.lag, f.store.Version) }

// insert adds n vectors as one version, in free slots first. It returns no slots if the pool is full.
func (f *fixture) insert(n int) (slots []uint32) {
	f.lists.FreeSlots(f.oldest(), func(slot uint32) bool {
		slots = append(slots, slot)
		return len(slots) < n
	})
	reused := len(slots)
	for i := range n - reused {
		slots = append(slots, uint32(f.store.Count+i))
	}
	vectors := make([][]float32, n)
	for i, slot := range slots {
		vectors[i] = f.draw()
		f.must(f.store.Set(slot, vectors[i], new(store.Buffer)))
	}
	demand := Demand{}
	f.must(f.lists.Assign(&f.store.Vectors, slots, demand, oneThread))
	used := f.lists.backend.Usage().Used
	err := f.lists.Reserve(demand, f.store.Version+1)
	if errors.Is(err, ErrPoolFull) {
		if after := f.lists.backend.Usage().Used; after != used {
			f.t.Fatalf("a refused demand has changed the bytes in use from %d to %d", used, after)
		}
		return nil
	}
	f.must(err)

	f.store.Version++
	f.lists.Reuse(reused)
	entries := make([]Entry, n)
	for i, slot := range slots {
		entries[i] = Entry{Slot: slot, List: f.lists.Assignments.Items[slot]}
		f.admit(slot, vectors[i])
	}
	f.must(f.lists.Insert(&f.store.Vectors, entries, 1))
	return slots
}

// remove removes some live slots as one version.
func (f *fixture) remove(slots []uint32) {
	f.store.Version++
	f.must(f.lists.ExpectRemovals(len(slots)))
	for _, slot := range slots {
		f.store.Retire(slot, f.store.Version)
		f.lists.NoteLoss(&f.store.Vectors, slot)
		f.lists.Remove(slot, f.store.Version)
		delete(f.vectors, slot)
	}
}

// pick chooses up to n live slots.
func (f *fixture) pick(n int) []uint32 {
	slots := f.liveSlots()
	f.random.Shuffle(len(slots), func(i, j int) { slots[i], slots[j] = slots[j], slots[i] })
	return slots[:min(n, len(slots))]
}

// tidy erases, rearranges and reclaims a batch, as one version.
func (f *fixture) tidy() {
	oldest := f.oldest()
	f.store.Version++
	f.must(f.lists.Erase(oldest, f.store.Version))
	f.must(f.lists.Rearrange(f.store.Version))
	f.lists.Reclaim(oldest)
}
