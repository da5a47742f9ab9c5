package store

import (
	"math"
	"slices"
	"sort"

	"annpar/core/parallel"
	"annpar/core/simd"
)

// The squares and products of values below about 1e-17 underflow in float32, so that vectors tie
// which should not. Such scores are rare and easy to see, and a scan in float64 then ranks the vectors.

const (
	// underflowError is the most that underflow changes a score: half the least float32 for each column.
	underflowError = MaxDim * 0x1p-150
	// From this size on, a score has all the precision of a float32.
	leastScore = underflowError * 0x1p24
	// leastLength is the square root of that.
	leastLength = 0x1p-55
)

// preciseScore is the score of a row under l2 or ip, in float64, where no product of two float32 underflows.
func (m Metric) preciseScore(query, row []float32) (score float64) {
	row = row[:len(query)]
	if m == InnerProduct {
		for column, x := range query {
			score -= float64(x) * float64(row[column])
		}
		return score
	}
	for column, x := range query {
		difference := float64(x) - float64(row[column])
		score += float64(difference * difference)
	}
	return score
}

// lengthOf is the length of a vector that need not be padded.
func lengthOf(vector []float32) float64 {
	wholeLines := len(vector) / simd.LineFloats * simd.LineFloats
	if wholeLines > 0 {
		head, tail := vector[:wholeLines], vector[wholeLines:]
		headSquare := float64(simd.Dot(head, head))
		if headSquare >= leastScore {
			return math.Sqrt(headSquare + preciseSquare(tail))
		}
	}
	return math.Sqrt(preciseSquare(vector))
}

// preciseSquare is the squared length of a vector, in float64.
func preciseSquare(vector []float32) float64 { return -InnerProduct.preciseScore(vector, vector) }

func isTiny(length float64) bool { return length > 0 && length < leastLength }

// Underflows reports whether underflow may have spoilt the sorted hits of a query, or kept better ones out.
func (s *Store) Underflows(query []float32, hits []Hit) bool {
	if s.Metric == Cosine || len(hits) == 0 {
		return false
	}
	smallScore := float64(leastScore)
	queryLength := 0.0
	if s.Metric == InnerProduct {
		// A long query makes good scores of tiny rows, but their links and lists were chosen by bad ones.
		queryLength = lengthOf(query)
		smallScore = max(smallScore, queryLength*leastLength)
	}
	start := sort.Search(len(hits), func(i int) bool { return float64(hits[i].Score) > -smallScore })
	end := start
	for end < len(hits) && float64(hits[end].Score) < smallScore {
		end++
	}
	small := hits[start:end]
	if len(small) == 0 {
		return false
	}
	// One small score that another hit follows is in its right place.
	if len(small) == 1 && end < len(hits) {
		return false
	}
	if isTiny(queryLength) {
		return true
	}
	return slices.ContainsFunc(small, func(hit Hit) bool { return s.scoresInexactly(query, hit.ID) })
}

// scoresInexactly tells a score that has underflowed from the true zero of a duplicate, a zero vector or an orthogonal one.
func (s *Store) scoresInexactly(query []float32, id int64) bool {
	slot, _ := s.Find(id)
	row := s.Values(slot, new(Buffer))[:len(query)]
	if s.Metric == InnerProduct {
		return isTiny(lengthOf(row))
	}
	return !slices.Equal(row, query)
}

// A PreciseScan asks for the best K of the permitted vectors whose scores are at most Limit.
type PreciseScan struct {
	Query []float32
	Mask  *Mask
	K     int
	Limit float64
	*parallel.Progress
}

// ScanPrecisely ranks the vectors in float64. It also counts those whose scores are too small for the hits to show.
func (s *Store) ScanPrecisely(scan PreciseScan) (hits []Hit, underflows int, err error) {
	var best Best
	defer best.Release()
	if err := best.Reset(scan.K, Unbounded, scan.Progress); err != nil {
		return nil, 0, err
	}
	var buffer Buffer
	var selected [256]uint32
	end := s.Extent(scan.Mask)
	for start := 0; start < end; {
		var slots []uint32
		slots, start = s.Select(scan.Mask, start, end, selected[:])
		for _, slot := range slots {
			score := s.Metric.preciseScore(scan.Query, s.Values(slot, &buffer))
			if score > scan.Limit {
				continue
			}
			if score != 0 && math.Abs(score) < leastScore {
				underflows++
			}
			best.add(Hit{rankOf(score), s.Records.Items[slot].ID})
		}
		if err := scan.Err(); err != nil {
			return nil, 0, err
		}
	}
	hits = slices.Clone(best.Settle())
	s.replaceRanksByScores(scan.Query, hits, &buffer)
	return hits, underflows, scan.Err()
}

// replaceRanksByScores gives their scores to hits that were sorted by rankOf.
func (s *Store) replaceRanksByScores(query []float32, hits []Hit, buffer *Buffer) {
	for i, hit := range hits {
		slot, _ := s.Find(hit.ID)
		hits[i].Score = float32(s.Metric.preciseScore(query, s.Values(slot, buffer)))
		if i > 0 { // Scores with equal ranks may differ in their last bit.
			hits[i].Score = max(hits[i].Score, hits[i-1].Score)
		}
	}
}

// rankOf is a float32 that orders as a precise score does. Scores range from 2⁻²⁹⁸ to 2¹²⁸, so their roots fit.
func rankOf(score float64) float32 {
	return float32(math.Copysign(math.Sqrt(math.Abs(score))*0x1p40, score))
}
