package walk

import "annpar/core/simd"

// A Target is what a walk heads for: a query, and the rows it is scored against.
type Target struct {
	Table simd.Table
	Query *byte
	// If Scales is set, each score is multiplied by Weight and by its row's scale squared.
	Scales []float32
	Weight float64
}

// Score scores rows that are probably not in the cache.
func (t *Target) Score(slots []uint32, scores []float32) {
	t.Table.Score(t.Query, slots, scores)
	t.weigh(slots, scores)
}

// ScoreCached scores rows that were read a moment ago.
func (t *Target) ScoreCached(slots []uint32, scores []float32) {
	t.Table.ScoreCached(t.Query, slots, scores)
	t.weigh(slots, scores)
}

func (t *Target) weigh(slots []uint32, scores []float32) {
	if t.Scales == nil {
		return
	}
	for i, slot := range slots {
		scale := float64(t.Scales[slot])
		scores[i] = float32(float64(scores[i]) * t.Weight * scale * scale)
	}
}
