package store

import "annpar/core/simd"

// A Scanner is the scratch of one thread's exact scans.
type Scanner struct {
	slots  [256]uint32
	scores [256]float32
}

// scanBlockBytes of rows stay in the cache while each query of a group reads them.
const scanBlockBytes = 24 << 10

// Scan offers slots start to end to best[i], scored against the i-th padded query.
func (sc *Scanner) Scan(s *Store, start, end int, queries []float32, best []Best) {
	table, width := s.Table(), s.Width()
	block := len(sc.slots)
	if len(best) > 1 {
		block = min(block, simd.Padded(scanBlockBytes/(4*width)+1, 4))
	}
	for ; start < end; start += block {
		slots := sc.slots[:min(block, end-start)]
		for i := range slots {
			slots[i] = uint32(start + i)
		}
		for i := range best {
			if query := simd.Address(queries[i*width:]); i == 0 {
				table.Score(query, slots, sc.scores[:])
			} else {
				table.ScoreCached(query, slots, sc.scores[:])
			}
			best[i].Offer(slots, sc.scores[:], s.Records.Items, s.Write)
		}
	}
}
