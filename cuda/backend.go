package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// These fail to compile if the kernels and package lists disagree.
var (
	_ = [1]bool{}[C.UNIT_BYTES-lists.UnitBytes]
	_ = [1]bool{}[C.NEXT_WORD-lists.NextWord]
	_ = [1]bool{}[C.COUNT_WORD-lists.CountWord]
	_ = [1]bool{}[C.LANES-simd.GroupRows]
	_ = [1]bool{}[C.sizeof_Entry-unsafe.Sizeof(lists.Entry{})]
	_ = [1]bool{}[C.sizeof_Move-unsafe.Sizeof(lists.Move{})]
	_ = [1]bool{}[C.sizeof_Word-unsafe.Sizeof(lists.Word{})]
)

// launchProducts bounds the multiplications in one launch of the assign kernel, so that it is over in milliseconds.
const launchProducts = 1 << 33

// A backend is one set of lists on a device. Flat lists hold the vectors there too, beside their codes.
type backend struct {
	*device
	model    *lists.Model
	onDevice C.Model      // the model as the kernels see it
	held     lists.Extent // where that lies
	used     atomic.Int64 // how many units of the pool it has taken
}

// Hold copies a model to the pool.
func (d *device) Hold(m *lists.Model) (lists.Backend, error) {
	if err := d.start(); err != nil {
		return nil, err
	}
	d.users.Add(1)
	b := &backend{device: d, model: m}
	if err := b.copyModel(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *backend) Close() {
	if b.held.Units > 0 {
		b.Give(b.held)
	}
	b.device.Close()
}

func (b *backend) Take(units int, mayUseSpare bool) (lists.Extent, error) {
	taken, err := b.pool.take(units, mayUseSpare)
	b.used.Add(int64(taken.Units))
	return taken, err
}

func (b *backend) Give(e lists.Extent) {
	b.pool.give(e)
	b.used.Add(-int64(e.Units))
}

// Usage leaves out earlier lists, which last only as long as the searches in them.
func (b *backend) Usage() lists.Usage {
	return b.pool.usage(b.used.Load() * lists.UnitBytes)
}

func (b *backend) GroupUnits() int { return int(b.onDevice.group_units) }

// forRows shares the copying of some rows among threads, if they are many.
func (b *backend) forRows(rows, threads int, copyRow func(row int)) error {
	const valuesPerGrain = 1 << 16
	budget := parallel.Budget{Threads: threads}
	return budget.For(rows, 1+valuesPerGrain/b.model.Width, func(_, start, end int) error {
		for row := start; row < end; row++ {
			copyRow(row)
		}
		return nil
	})
}

func (b *backend) Assign(v *store.Vectors, slots []uint32, nearest []lists.Key, budget parallel.Budget) error {
	width := b.model.Width
	rowsPerLaunch := min(lists.BatchRows(width), max(launchProducts/width/b.model.ListCount, 1))
	for chunk := range slices.Chunk(slots, rowsPerLaunch) {
		if err := budget.Err(); err != nil {
			return err
		}
		if err := b.assign(v, chunk, nearest[:len(chunk)], budget.Threads); err != nil {
			return err
		}
		nearest = nearest[len(chunk):]
	}
	return nil
}

// assign is Assign for the slots of one launch.
func (b *backend) assign(v *store.Vectors, slots []uint32, nearest []lists.Key, threads int) error {
	b.inserting.Lock()
	defer b.inserting.Unlock()
	s := b.insertStream()
	width := b.model.Width
	var p plan
	vectors := planned[float32](&p, len(slots)*width)
	keys := planned[lists.Key](&p, len(slots))
	staged := s.stage(keys.offset)
	err := b.forRows(len(slots), threads, func(i int) {
		simd.Scale(v.Row(slots[i]), v.Factor(slots[i]), vectors.in(staged)[i*width:])
	})
	if err != nil {
		return err
	}
	s.send(s.scratch, staged)
	// The kernel lowers each key from the highest, which is two words of ones.
	s.fill(keys.at(s.scratch), math.MaxUint32, 2*len(slots))

	// Each warp should get several tasks, so the centroids are split into stripes as far as that takes.
	const tasksPerWarp = 4
	bundles := partsOf(len(slots), C.BUNDLE)
	wantedTasks := tasksPerWarp * C.WARPS * b.multiprocessors
	stripes := min(partsOf(wantedTasks, bundles), partsOf(b.model.ListCount, C.LANES))
	launchCapped(s, assignKernel, bundles*stripes, C.WARPS, &C.AssignArguments{
		model:   b.onDevice,
		vectors: vectors.at(s.scratch),
		keys:    keys.at(s.scratch),
		count:   C.u32(len(slots)),
		stripes: C.u32(stripes),
	})
	return s.download(arena.AsBytes(nearest), keys.at(s.scratch))
}

// Apply rests on the order of the insert stream: a kernel starts when those before it are complete.
func (b *backend) Apply(change *lists.Change, v *store.Vectors, threads int) error {
	b.inserting.Lock()
	defer b.inserting.Unlock()
	s := b.insertStream()
	for entries := range slices.Chunk(change.Entries, lists.BatchRows(b.model.Width)) {
		if err := b.insert(s, entries, v, threads); err != nil {
			return err
		}
	}
	b.move(s, change.Moves)
	b.publish(s, change.Headers)
	b.publish(s, change.Published)
	return s.wait()
}

// insert queues the coding of a batch of entries, which the device does from their vectors.
func (b *backend) insert(s *stream, batch []lists.Entry, v *store.Vectors, threads int) error {
	width := b.model.Width
	kernel := insertFlatKernel
	if b.model.HasProductCodes() {
		kernel = insertProductKernel
	}
	var p plan
	entries := planned[lists.Entry](&p, len(batch))
	scales := planned[float32](&p, len(batch))
	vectors := planned[float32](&p, len(batch)*width)
	staged := s.stage(p.bytes)
	copy(entries.in(staged), batch)
	err := b.forRows(len(batch), threads, func(i int) {
		scales.in(staged)[i] = v.Factor(batch[i].Slot)
		copy(vectors.in(staged)[i*width:], v.Row(batch[i].Slot))
	})
	if err != nil {
		return err
	}
	s.send(s.scratch, staged)
	launchCapped(s, kernel, len(batch), C.WARPS, &C.InsertArguments{
		model:   b.onDevice,
		entries: entries.at(s.scratch),
		scales:  scales.at(s.scratch),
		vectors: vectors.at(s.scratch),
		count:   C.u32(len(batch)),
	})
	return nil
}

// move queues the copying of some entries.
func (b *backend) move(s *stream, all []lists.Move) {
	for moves := range slices.Chunk(all, s.scratchBytes/C.sizeof_Move) {
		s.upload(s.scratch, arena.AsBytes(moves))
		arguments := C.MoveArguments{model: b.onDevice, moves: s.scratch, count: C.u32(len(moves))}
		launchCapped(s, moveKernel, len(moves), C.WARPS, &arguments)
	}
}

// publish queues the storing of some words, with release order.
func (b *backend) publish(s *stream, all []lists.Word) {
	for words := range slices.Chunk(all, s.scratchBytes/C.sizeof_Word) {
		s.upload(s.scratch, arena.AsBytes(words))
		arguments := C.PublishArguments{pool: b.onDevice.pool, words: s.scratch, count: C.u32(len(words))}
		launchCapped(s, publishKernel, len(words), C.THREADS, &arguments)
	}
}
