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

// WithSpare is the smallest pool that may have so much used.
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

// The last part of a pool, of this fraction, is kept so that a full one can still be rearranged.
const spareDivisor = 32

// A Space is the free units of a pool. Lists take from its low end, so that the rest needs no memory yet.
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

// Take takes the lowest extent that fits. See Pool.
func (s *Space) Take(units int, returnsAsMuch bool) (Extent, bool) {
	i := slices.IndexFunc(s.free, func(e Extent) bool { return int(e.Units) >= units })
	if i < 0 || !returnsAsMuch && s.used+units > s.size-s.size/spareDivisor {
		return Extent{}, false
	}
	taken := Extent{s.free[i].Start, uint32(units)}
	s.free[i].Start, s.used = taken.end(), s.used+units
	s.shorten(i, taken.Units)
	return taken, true
}

func (s *Space) shorten(i int, units uint32) {
	if s.free[i].Units -= units; s.free[i].Units == 0 {
		s.free = slices.Delete(s.free, i, i+1)
	}
}

// Give frees what was taken.
func (s *Space) Give(e Extent) {
	s.used -= int(e.Units)
	end, _ := slices.BinarySearchFunc(s.free, e, func(a, b Extent) int { return cmp.Compare(a.Start, b.Start) })
	start := end
	if end < len(s.free) && s.free[end].Start == e.end() {
		e.Units += s.free[end].Units
		end++
	}
	if start > 0 && s.free[start-1].end() == e.Start {
		start--
		e = Extent{s.free[start].Start, s.free[start].Units + e.Units}
	}
	s.free = slices.Replace(s.free, start, end, e)
}
