package vectors

import "annpar/core/simd"

// A Scorer is a query, and the rows that it is scored against.
type Scorer struct {
	Table simd.Table
	Query *byte
	// If Scales is set, each score is multiplied by Weight and by its row's scale squared.
	Scales []float32
	Weight float64
}

// Score scores rows that are probably not in the cache.
func (s *Scorer) Score(slots []uint32, scores []float32) {
	s.Table.Score(s.Query, slots, scores)
	s.weigh(slots, scores)
}

// ScoreCached scores rows that were read a moment ago.
func (s *Scorer) ScoreCached(slots []uint32, scores []float32) {
	s.Table.ScoreCached(s.Query, slots, scores)
	s.weigh(slots, scores)
}

func (s *Scorer) weigh(slots []uint32, scores []float32) {
	if s.Scales == nil {
		return
	}
	for i, slot := range slots {
		scale := float64(s.Scales[slot])
		scores[i] = float32(float64(scores[i]) * s.Weight * scale * scale)
	}
}
