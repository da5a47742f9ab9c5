package vectors

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"annpar/core/simd"
)

func TestCandidatesOrderByScore(t *testing.T) {
	inf := float32(math.Inf(1))
	scores := []float32{-inf, -3e38, -1, -1e-45, 0, 1e-45, 1, 3e38, inf}
	for i, score := range scores {
		candidate := NewCandidate(math.MaxInt32, score)
		if candidate.Score() != score || candidate.Slot() != math.MaxInt32 {
			t.Errorf("score %v came back as %v, in slot %d", score, candidate.Score(), candidate.Slot())
		}
		if i+1 < len(scores) && candidate >= NewCandidate(0, scores[i+1]) {
			t.Errorf("%v is not below %v", score, scores[i+1])
		}
	}
}

func TestQueueAgreesWithASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		capacity := 1 + random.IntN(200)
		q := new(Queue)
		slot := uint32(0)
		if err := q.Reset(capacity, 700); err != nil {
			t.Fatal(err)
		}
		defer q.Release()
		var model []Candidate
		for range 20 {
			fresh := make([]Candidate, random.IntN(1+700>>random.IntN(7)), 700+simd.KeySlack)
			for i := range fresh {
				fresh[i] = NewCandidate(slot, float32(random.IntN(100)-30))
				slot++
			}
			model = slices.Sorted(slices.Values(append(model, fresh...)))
			model = model[:min(len(model), capacity)]
			want := slices.IndexFunc(model, func(c Candidate) bool { return slices.Contains(fresh, c) })
			if want < 0 {
				want = capacity
			}
			position := q.Merge(fresh)
			if position != want || !slices.Equal(q.Entries, model) {
				t.Fatalf("update position %d, want %d; queue %v, want %v", position, want, q.Entries, model)
			}

			paths, beam := 1+random.IntN(8), 1+random.IntN(capacity)
			var wantPicks []uint32
			for i := range min(beam, len(model)) {
				if model[i]&Expanded == 0 && len(wantPicks) < paths {
					wantPicks = append(wantPicks, model[i].Slot())
					model[i] |= Expanded
				}
			}
			picks := q.Pick(make([]uint32, 0, paths), paths, beam, LastCandidate)
			if !slices.Equal(picks, wantPicks) {
				t.Fatalf("picked %v, want %v", picks, wantPicks)
			}
		}
	}
}
