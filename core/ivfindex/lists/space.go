package lists

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxUnits is the size of the largest pool.
const MaxUnits = None - 1

// An Extent is some adjacent units of a pool.
type Extent struct{ Start, Units uint32 }

func (e Extent) end() uint32 { return e.Start + e.Units }

// Usage is how many bytes of a pool are taken, out of how many. A pool that has no limit has a Capacity of 0.
type Usage struct {
	Used, Capacity int64
	IsStarved      bool // the Capacity is all that a GPU could give, and below the limit
}

// WithSpare is the size of the smallest pool that has its spare part left when so much is used.
func (u Usage) WithSpare() int64 { return u.Used + u.Used/(spareDivisor-1) }

// remedy says how to get a larger pool.
func (u Usage) remedy() string {
	if u.IsStarved {
		return "free some of the GPU's memory"
	}
	return "load the saved index, or make a new one, with a larger pool_bytes"
}

// Alarming reports whether the pool is 90% full.
func (u Usage) Alarming() bool { return u.Capacity > 0 && 10*u.Used >= 9*u.Capacity }

// Full is the error for a pool that cannot give some units.
func (u Usage) Full(units int) error {
	return fmt.Errorf("%w: %d of its %d bytes are used, and %d more do not fit beside the 3%% kept for rearranging; "+
		"remove vectors, or %s",
		ErrPoolFull, u.Used, u.Capacity, units*UnitBytes, u.remedy())
}

// One in so many units of a pool is spare, so that the lists in a full one can still be rearranged.
const spareDivisor = 32

// A Space is a first-fit allocator of a pool's units. It takes from the low end, so that the rest needs no memory yet.
type Space struct {
	free       []Extent // in order, and never adjacent
	size, used int
}

// NewSpace makes a space that is all free.
func NewSpace(units int) Space { return Space{free: []Extent{{0, uint32(units)}}, size: units} }

// Usage is how much of the space is taken.
func (s *Space) Usage() Usage {
	return Usage{Used: int64(s.used) * UnitBytes, Capacity: int64(s.size) * UnitBytes}
}

// Take takes the lowest extent that fits, and reports whether there was one. mayUseSpare is as in Pool.
func (s *Space) Take(units int, mayUseSpare bool) (Extent, bool) {
	needsSpare := s.used+units > s.size-s.size/spareDivisor
	if needsSpare && !mayUseSpare {
		return Extent{}, false
	}
	i := slices.IndexFunc(s.free, func(e Extent) bool { return int(e.Units) >= units })
	if i < 0 {
		return Extent{}, false
	}
	gap := &s.free[i]
	taken := Extent{gap.Start, uint32(units)}
	gap.Start += taken.Units
	gap.Units -= taken.Units
	if gap.Units == 0 {
		s.free = slices.Delete(s.free, i, i+1)
	}
	s.used += units
	return taken, true
}

// Give frees what was taken, and joins it to the free extents that it touches.
func (s *Space) Give(e Extent) {
	s.used -= int(e.Units)
	byStart := func(a, b Extent) int { return cmp.Compare(a.Start, b.Start) }
	start, _ := slices.BinarySearchFunc(s.free, e, byStart)
	end := start
	if end < len(s.free) && s.free[end].Start == e.end() {
		e.Units += s.free[end].Units
		end++
	}
	if start > 0 && s.free[start-1].end() == e.Start {
		start--
		e.Start = s.free[start].Start
		e.Units += s.free[start].Units
	}
	s.free = slices.Replace(s.free, start, end, e)
}
