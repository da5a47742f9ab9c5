package store

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/team"
)

func TestIDTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	table, err := NewIDTable(3000)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Cells.Release()
	var records []Record
	model := map[int64]uint32{}
	for range 3000 {
		id := []int64{random.Int64N(2000) - 1000, random.Int64N(1000) << 52, math.MinInt64}[random.IntN(3)]
		want, present := model[id]
		if slot, found := table.Find(id, records); found != present || found && slot != want {
			t.Fatalf("id %d is at %d (%v), want %d (%v)", id, slot, found, want, present)
		}
		records = append(records, Record{ID: id})
		if _, taken := table.Insert(uint32(len(records)-1), records); taken != present {
			t.Fatalf("id %d: taken is %v", id, taken)
		}
		if !present {
			model[id] = uint32(len(records) - 1)
		}
	}
}

func TestBestAgreesWithASort(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var halves [2]Best
	for range 200 {
		k, n := 1+random.IntN(120), random.IntN(900)
		records, slots, scores := make([]Record, n), make([]uint32, n), make([]float32, n)
		var want []Hit
		for i, id := range random.Perm(n) {
			records[i] = Record{ID: int64(id), Added: random.Uint64N(7), Removed: 4 + random.Uint64N(9)}
			slots[i], scores[i] = uint32(i), float32(random.IntN(50)-10)
			if records[i].Added <= 5 && records[i].Removed > 5 {
				want = append(want, Hit{scores[i], int64(id)})
			}
		}
		slices.SortFunc(want, func(a, b Hit) int { return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.ID, b.ID)) })
		if err := cmp.Or(halves[0].Reset(k), halves[1].Reset(k)); err != nil {
			t.Fatal(err)
		}
		halves[0].Offer(slots[:n/3], scores[:n/3], records, 5)
		halves[1].Offer(slots[n/3:], scores[n/3:], records, 5)
		halves[0].Merge(&halves[1])
		if got := halves[0].Settle(); !slices.Equal(got, want[:min(k, len(want))]) {
			t.Fatalf("the best %d of %d are %v", k, n, got)
		}
	}
}

func TestSortByLocalityBringsNeighboursTogetherAndKeepsIDs(t *testing.T) {
	const rows, dim, start = 6000, 20, 100
	values := sample.Vectors(1, rows, dim)
	s := Store{Vectors: Vectors{Metric: Cosine, Dim: dim}}
	if err := s.Grow(rows); err != nil {
		t.Fatal(err)
	}
	for slot := range uint32(rows) {
		s.Records.Items[slot].ID = int64(slot)
		if err := s.Set(slot, values[slot*dim:][:dim]); err != nil {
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
	if err := s.SortByLocality(start, rows, team.Budget{Threads: 3}); err != nil {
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
