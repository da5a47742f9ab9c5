package store

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/parallel"
)

func newStore(t *testing.T, slots int) *Store {
	t.Helper()
	s := &Store{Vectors: Vectors{Metric: Cosine, Dim: 20}}
	s.NewLayout()
	if err := s.Grow(slots); err != nil {
		t.Fatal(err)
	}
	if err := s.RebuildIDs(slots, nil); err != nil {
		t.Fatal(err)
	}
	return s
}

// Readers of the last few versions each see their own ids, by lookup and through filters.
func TestIDsAndFiltersAgreeWithAMap(t *testing.T) {
	const writes, behind = 1500, 5
	random, s := rand.New(rand.NewPCG(1, 1)), newStore(t, writes)
	drawID := func() int64 {
		return []int64{random.Int64N(600) - 300, random.Int64N(200) << 55, math.MinInt64}[random.IntN(3)]
	}
	type trial struct {
		*Filter
		listed map[int64]bool
	}
	var trials []trial
	for _, size := range []int{0, 40, maxListed + 1} {
		ids, listed := make([]int64, size), map[int64]bool{}
		for i := range ids {
			ids[i] = drawID() &^ 1
			listed[ids[i]] = true
		}
		for _, exclude := range []bool{false, true} {
			f, _ := NewFilter(ids, exclude)
			defer f.Close()
			trials = append(trials, trial{f, listed})
		}
	}

	stores, models := []Store{*s}, []map[int64]uint32{{}}
	for range writes {
		id := drawID()
		model := maps.Clone(models[s.Version])
		oldest := max(s.Version, behind) - behind
		if slot, found := s.Find(id); found {
			s.Retire(slot, s.Version+1)
			delete(model, id)
		}
		if random.IntN(4) > 0 {
			slot := uint32(s.Count)
			s.Admit(slot, id, s.Version+1)
			s.IDs.Insert(slot, s.Records.Items, oldest)
			s.Live++
			model[id] = slot
		}
		s.Version++
		stores = append(stores, *s)
		models = append(models, model)

		version := oldest + random.Uint64N(s.Version-oldest+1)
		reader := &stores[version]
		model = models[version]
		trial := trials[random.IntN(len(trials))]
		var want, got []uint32
		for id, slot := range model {
			if found, ok := reader.Find(id); !ok || found != slot {
				t.Fatalf("at version %d, id %d is at %d (%v), want %d", version, id, found, ok, slot)
			}
			if trial.listed[id] != trial.exclude {
				want = append(want, slot)
			}
		}
		mask, err := trial.Mask(reader, nil)
		for place, end := 0, reader.Extent(&mask); place < end; {
			var slots []uint32
			slots, place = reader.Select(&mask, place, end, make([]uint32, 1+random.IntN(100)))
			got = append(got, slots...)
		}
		slices.Sort(want)
		if err != nil || !slices.Equal(got, want) || mask.Count != len(want) {
			t.Fatalf("at version %d, the filter gives %v (%v), want %v", version, got, err, want)
		}
		mask.Release()
	}
}

func TestBestAgreesWithASort(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var halves [2]Best
	for range 200 {
		k := 1 + random.IntN(120)
		n := random.IntN(900)
		bound := float32(random.IntN(50) - 10)
		records := make([]Record, n)
		slots := make([]uint32, n)
		scores := make([]float32, n)
		var want []Hit
		for i, id := range random.Perm(n) {
			records[i] = Record{ID: int64(id)}
			slots[i] = uint32(i)
			scores[i] = float32(random.IntN(50) - 10)
			if scores[i] <= bound {
				want = append(want, Hit{scores[i], int64(id)})
			}
		}
		slices.SortFunc(want, func(a, b Hit) int { return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.ID, b.ID)) })
		for i := range halves {
			if err := halves[i].Reset(k, bound, nil); err != nil {
				t.Fatal(err)
			}
		}
		halves[0].Offer(slots[:n/3], scores[:n/3], records)
		halves[1].Offer(slots[n/3:], scores[n/3:], records)
		halves[0].Merge(&halves[1])
		if got := halves[0].Settle(); !slices.Equal(got, want[:min(k, len(want))]) {
			t.Fatalf("the best %d of %d are %v", k, n, got)
		}
	}
}

func TestSortByLocalityBringsNeighboursTogetherAndKeepsIDs(t *testing.T) {
	const rows, dim, start = 6000, 20, 100
	values := sample.Vectors(1, rows, dim)
	s := newStore(t, rows)
	for slot := range uint32(rows) {
		s.Records.Items[slot].ID = int64(slot)
		if err := s.Set(slot, values[slot*dim:][:dim], nil); err != nil {
			t.Fatal(err)
		}
	}
	stride := func() (total float64) {
		for slot := range uint32(rows - 1) {
			total += sample.Distance("cosine", s.Row(slot), s.Row(slot+1))
		}
		return total
	}
	before := stride()
	if err := s.SortByLocality(start, rows, parallel.Budget{Threads: 3}); err != nil {
		t.Fatal(err)
	}
	if after := stride(); after > 0.7*before {
		t.Errorf("successive slots lie %.0f apart in all, and lay %.0f", after, before)
	}
	seen := map[int64]bool{}
	for slot, record := range s.Records.Items {
		row := s.Row(uint32(slot))[:dim]
		length := math.Sqrt(1 - sample.Distance("ip", row, row))
		if seen[record.ID] || slot < start && record.ID != int64(slot) ||
			!slices.Equal(row, values[record.ID*dim:][:dim]) || math.Abs(float64(s.Factor(uint32(slot)))*length-1) > 1e-5 {
			t.Fatalf("slot %d has id %d and the wrong vector", slot, record.ID)
		}
		seen[record.ID] = true
	}
}
