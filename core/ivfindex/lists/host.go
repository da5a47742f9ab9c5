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

// Host is the CPU as a Device. Each set of lists has a pool of its own there, whose memory grows as it is used.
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

// A hostBackend is the Backend of the CPU. Searches read its pool directly: see Probe.
type hostBackend struct {
	model   *Model
	space   Space
	limited bool                 // whether the user has set a limit
	memory  arena.Array[byte]    // the pool, up to the last unit that was ever taken
	base    atomic.Pointer[byte] // where that memory begins, for searches
	// outgrown is where the pool was before it moved. A search may still be reading there.
	outgrown []arena.Array[byte]
	encoders []*quant.Encoder // by thread; nil until that has work
}

func (h *hostBackend) Take(units int, mayUseSpare bool) (Extent, error) {
	taken, fits := h.space.Take(units, mayUseSpare)
	if !fits {
		return Extent{}, h.space.Usage().Full(units)
	}
	if err := h.grow(int(taken.end()) * UnitBytes); err != nil {
		h.space.Give(taken)
		return Extent{}, err
	}
	return taken, nil
}

// grow gives the pool's first bytes memory. If that moves the pool, the old memory stays until Close.
func (h *hostBackend) grow(bytes int) error {
	before := h.memory
	before.Retain()
	err := h.memory.Grow(bytes)
	base := unsafe.SliceData(h.memory.Items)
	if base == h.base.Load() {
		before.Release()
		return err
	}
	h.base.Store(base)
	h.outgrown = append(h.outgrown, before)
	return err
}

func (h *hostBackend) pool() hostPool { return hostPool{unsafe.Pointer(h.base.Load())} }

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

func (h *hostBackend) Assign(v *store.Vectors, slots []uint32, nearest []Key, budget parallel.Budget) error {
	const (
		// A thread takes about so many products at a time. Each row costs as much as some more centroids would.
		productsPerGrain, overheadCentroids = 1 << 26, 256
		// Up to so many rows on one thread are a trickle of inserts, which gives way to searches after every few.
		trickleRows, rowsPerPause = 1024, 8
	)
	grain := 1 + productsPerGrain/(h.model.Width*(h.model.ListCount+overheadCentroids))
	isTrickle := budget.Threads == 1 && len(slots) <= trickleRows
	return budget.For(len(slots), grain, func(_, start, end int) error {
		q := TakeQuery()
		defer q.GiveBack()
		q.Vector = resized(q.Vector, v.Width())
		for i := start; i < end; i++ {
			v.Prefetch(slots[i+1 : min(i+2, end)])
			simd.Scale(v.Row(slots[i]), v.Factor(slots[i]), q.Vector)
			ranked, err := q.ranker.rank(h.model, simd.L2, q.Vector, 1)
			if err != nil {
				return err
			}
			nearest[i] = ranked[0]
			if isTrickle && (i+1)%rowsPerPause == 0 {
				parallel.GiveWay()
			}
		}
		return nil
	})
}

func (h *hostBackend) Apply(change *Change, v *store.Vectors, threads int) error {
	if err := h.encode(change.Entries, v, threads); err != nil {
		return err
	}
	for _, move := range change.Moves {
		h.model.Copy(h.group(move.To), int(move.To.Lane), h.group(move.From), int(move.From.Lane))
	}
	h.pool().store(change.Headers)
	h.pool().store(change.Published)
	return nil
}

// encode writes the slot and the code of each entry to its spot.
func (h *hostBackend) encode(entries []Entry, v *store.Vectors, threads int) error {
	const valuesPerGrain, prefetchAhead = 1 << 16, 2
	m := h.model
	for len(h.encoders) < threads {
		h.encoders = append(h.encoders, nil)
	}
	budget := parallel.Budget{Threads: threads}
	return budget.For(len(entries), 1+valuesPerGrain/m.Width, func(worker, start, end int) error {
		if h.encoders[worker] == nil {
			h.encoders[worker] = m.NewEncoder()
		}
		encoder := h.encoders[worker]
		for i := start; i < end; i++ {
			if i+prefetchAhead < end {
				v.Prefetch([]uint32{entries[i+prefetchAhead].Slot})
			}
			e := entries[i]
			encoder.Encode(h.group(e.Spot), int(e.Lane), e.Slot, v.Row(e.Slot), m.Centroid(e.List), v.Factor(e.Slot))
		}
		return nil
	})
}

// group is the pool from the start of a spot's group.
func (h *hostBackend) group(spot Spot) []byte { return h.memory.Items[int(spot.Group)*UnitBytes:] }

// A hostPool is the memory of a pool on the CPU. Searches and the writer share its words, so those are atomic.
type hostPool struct{ base unsafe.Pointer }

func (p hostPool) unit(unit uint32) unsafe.Pointer { return unsafe.Add(p.base, int(unit)*UnitBytes) }

func (p hostPool) word(unit, index uint32) *uint32 {
	return (*uint32)(unsafe.Add(p.unit(unit), wordBytes*int(index)))
}

func (p hostPool) load(unit, index uint32) uint32 { return atomic.LoadUint32(p.word(unit, index)) }

func (p hostPool) store(words []Word) {
	for _, w := range words {
		atomic.StoreUint32(p.word(w.Unit, w.Index), w.Value)
	}
}
