package core

import (
	"slices"

	"annpar/core/effort"
	"annpar/core/simd"
	"annpar/core/store"
)

// A stored vector's copies and near copies, its twins, are found wherever it is. They would
// make a sample look easy, and a new query has none, so they are left out with the sample itself.

const (
	// Twins end at a gap: the next vector's squared distance is this many times theirs.
	twinGap = 8
	// A scan first leaves room for so many twins, and then for so many.
	fewTwins, mostTwins = 8, 1024
	// Under inner product the truth is no neighbourhood, so twins must lie within this share of the squared length too.
	twinShare = 0.1
)

// twinsOf splits a sample's truth into its own slots and the other hits. It reports whether enough of those are left.
func (s *state) twinsOf(sample probe, query []float32, truth []store.Hit) (own []uint32, others []store.Hit, enough bool) {
	if len(sample.own) == 0 {
		return nil, truth, true
	}
	slots, distances := make([]uint32, len(truth)), make([]float32, len(truth))
	for i, hit := range truth {
		slots[i], _ = s.Find(hit.ID)
		distances[i] = hit.Score
	}
	limit := store.Unbounded
	if s.Metric == store.InnerProduct {
		table := s.TableBy(simd.L2)
		table.Score(simd.Address(query), slots, distances)
		limit = twinShare * simd.Dot(query, query)
	}
	sorted := slices.Sorted(slices.Values(distances))
	radius := float32(0)
	if s.Metric == store.Cosine {
		radius = s.Metric.Bound(0)
	}
	for i, distance := range sorted[:effort.Depth] {
		if distance <= limit && sorted[i+1] > twinGap*distance {
			radius = max(radius, distance)
		}
	}
	own = sample.own
	for i, hit := range truth {
		if slots[i] == own[0] {
			continue
		}
		if distances[i] > radius || slots[i] == s.Graph.Entry && !s.isIVF {
			others = append(others, hit)
		} else {
			own = append(own, slots[i])
		}
	}
	return own, others, len(others) >= effort.Depth
}
