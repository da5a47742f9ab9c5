package lists

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// Host is the CPU as a device. Each set of lists has a pool of its own there, which grows.
type Host struct {
	Limit int64 // in bytes, or 0 for none
}

// Hold makes a back end.
func (h Host) Hold(model *Model) (Backend, error) {
	units := int64(MaxUnits)
	if h.Limit > 0 {
		units = min(h.Limit/UnitBytes, units)
	}
	return &hostBackend{model: model, space: NewSpace(int(units)), limited: h.Limit > 0}, nil
}

// Close does nothing.
func (Host) Close() {}

type hostBackend struct {
	model   *Model
	space   Space
	limited bool
	memory  arena.Array[byte]
	base    atomic.Pointer[byte]
	// outgrown is where the pool was before it moved. A search may still be reading there.
	outgrown []arena.Array[byte]
	encoders []*quant.Encoder
}

func (h *hostBackend) Take(units int, mayUseSpare bool) (Extent, error) {
	taken, fits := h.space.Take(units, mayUseSpare)
	if !fits {
		return Extent{}, h.space.Usage().Full(units)
	}
	before := h.memory
	before.Retain()
	err := h.memory.Grow(int(taken.end()) * UnitBytes)
	if base := unsafe.SliceData(h.memory.Items); h.base.Swap(base) != base {
		h.outgrown = append(h.outgrown, before)
	} else {
		before.Release()
	}
	if err != nil {
		h.space.Give(taken)
	}
	return taken, err
}

func (h *hostBackend) Give(e Extent) { h.space.Give(e) }

func (h *hostBackend) Usage() Usage {
	usage := h.space.Usage()
	if !h.limited {
		usage.Capacity = 0
	}
	return usage
}

func (h *hostBackend) GroupUnits() int { return h.model.GroupBytes() / UnitBytes }

func (h *hostBackend) Close() {
	h.memory.Release()
	for i := range h.outgrown {
		h.outgrown[i].Release()
	}
}

// adopted is the back end in a forked child.
func (h *hostBackend) adopted(model *Model) *hostBackend {
	child := &hostBackend{model: model, space: h.space, limited: h.limited, memory: h.memory}
	child.space.free = slices.Clone(h.space.free)
	child.memory.Adopt()
	child.base.Store(h.base.Load())
	return child
}

// Up to so many rows are taken for a trickle of inserts, which searches come before.
const briefRows = 1024

func (h *hostBackend) Assign(v *store.Vectors, slots []uint32, nearest []Key, budget parallel.Budget) error {
	return budget.For(len(slots), 1+(1<<26)/(h.model.Width*(h.model.ListCount+256)), func(_, start, end int) error {
		q := TakeQuery()
		defer q.GiveBack()
		q.Vector = slices.Grow(q.Vector[:0], v.Width())[:v.Width()]
		for i := start; i < end; i++ {
			v.Prefetch(slots[i+1 : min(i+2, end)])
			simd.Scale(v.Row(slots[i]), v.Factor(slots[i]), q.Vector)
			ranked, err := q.ranker.rank(h.model, simd.L2, q.Vector, 1)
			if err != nil {
				return err
			}
			if nearest[i] = ranked[0]; budget.Threads == 1 && len(slots) <= briefRows && i%8 == 7 {
				parallel.GiveWay()
			}
		}
		return nil
	})
}

func (h *hostBackend) group(spot Spot) []byte { return h.memory.Items[int(spot.Group)*UnitBytes:] }

func (h *hostBackend) Apply(change *Change, v *store.Vectors, threads int) error {
	m := h.model
	for len(h.encoders) < threads {
		h.encoders = append(h.encoders, nil)
	}
	err := parallel.Budget{Threads: threads}.For(len(change.Entries), 1+(1<<16)/m.Width, func(worker, start, end int) error {
		if h.encoders[worker] == nil {
			h.encoders[worker] = m.NewEncoder()
		}
		for i, e := range change.Entries[start:end] {
			if start+i+2 < end {
				v.Prefetch([]uint32{change.Entries[start+i+2].Slot})
			}
			h.encoders[worker].Encode(h.group(e.Spot), int(e.Lane), e.Slot, v.Row(e.Slot), m.Centroid(e.List), v.Factor(e.Slot))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, move := range change.Moves {
		m.Copy(h.group(move.To), int(move.To.Lane), h.group(move.From), int(move.From.Lane))
	}
	pool := unsafe.Pointer(h.base.Load())
	for _, words := range [][]Word{change.Headers, change.Published} {
		for _, w := range words {
			atomic.StoreUint32(wordAt(pool, w.Unit, w.Index), w.Value)
		}
	}
	return nil
}

func unitAt(pool unsafe.Pointer, unit uint32) unsafe.Pointer {
	return unsafe.Add(pool, int(unit)*UnitBytes)
}

func wordAt(pool unsafe.Pointer, unit, index uint32) *uint32 {
	return (*uint32)(unsafe.Add(unitAt(pool, unit), 4*int(index)))
}
