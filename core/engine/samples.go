package engine

import (
	"hash/crc32"
	"math/bits"

	"annpar/core/store"
)

const (
	// MaxSamples is the most stored vectors that a calibration tries, and the most queries that Tune keeps.
	MaxSamples = 1024
	// In a small index, each sample stands for at least this many vectors.
	rowsPerSample = 8
)

// A Sample is a query that calibration tries.
type Sample struct {
	Vector []float32
	Own    []uint32 // if it is a stored vector, its slot
}

// A Sampler draws samples from a transaction's draft, and finds their true neighbours.
type Sampler struct {
	Txn *Txn
	// Entry is a slot that is never drawn or kept off, since every search may have to start from it.
	Entry uint32
	// FindTruth, if set, is a quicker WithTruth than a scan. A scan stands in if it lacks memory.
	FindTruth func(samples []Sample, k int, judge Judge) error
}

// SampleLimit is the most samples that are worth drawing.
func (b *Base) SampleLimit() int { return min(MaxSamples, b.Live/rowsPerSample) }

// DrawLive draws the first n samples from among all vectors.
func (s *Sampler) DrawLive(n int) []Sample { return s.Draw(s.Txn.Base.Visible, 0, n) }

// Draw takes the samples numbered first to end from among some slots, of which two or more must qualify.
// It steps by the golden ratio, so that any number of samples lie evenly.
// It draws again for a copy of an earlier sample, since many identical rows would hide how hard the others are.
func (s *Sampler) Draw(among func(slot uint32) bool, first, end int) (samples []Sample) {
	const goldenStep, mostRedraws = 0x9E3779B97F4A7C15, 16
	b := s.Txn.Base
	taken := map[uint32]bool{} // by the checksum of the vector
	for i := first; i < end; i++ {
		redraws := 0
		for draw := store.Mix(b.Seed+b.Version) + uint64(i)*goldenStep; ; draw = store.Mix(draw + 1) {
			place, _ := bits.Mul64(draw, uint64(b.Count))
			slot := uint32(place)
			if !among(slot) || slot == s.Entry {
				continue
			}
			checksum := crc32.ChecksumIEEE(b.Bytes(slot))
			if taken[checksum] && redraws < mostRedraws {
				redraws++
				continue
			}
			taken[checksum] = true
			vector := b.Values(slot, new(store.Buffer))[:b.Dim]
			samples = append(samples, Sample{Vector: vector, Own: []uint32{slot}})
			break
		}
	}
	return samples
}

// DrawScaled is DrawLive with copies of the vectors, which are scaled as the metric does.
func (s *Sampler) DrawScaled(n int) []Sample {
	b, samples := s.Txn.Base, s.DrawLive(n)
	for i, sample := range samples {
		factor := b.Factor(sample.Own[0])
		samples[i].Vector = make([]float32, b.Dim)
		for column, x := range sample.Vector {
			samples[i].Vector[column] = x * factor
		}
	}
	return samples
}

// CentreOf is the mean of some samples. Under inner product, directions start at the origin, so it is that.
func (b *Base) CentreOf(samples []Sample) []float32 {
	centre := make([]float32, b.Dim)
	if b.Metric == store.InnerProduct {
		return centre
	}
	for _, sample := range samples {
		for column, x := range sample.Vector {
			centre[column] += x / float32(len(samples))
		}
	}
	return centre
}
