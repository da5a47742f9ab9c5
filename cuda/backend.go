package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/ivf"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// These fail to compile if the kernels and package ivf disagree.
var (
	_ = [1]bool{}[C.UNIT_BYTES-ivf.UnitBytes]
	_ = [1]bool{}[C.NEXT_WORD-ivf.NextWord]
	_ = [1]bool{}[C.COUNT_WORD-ivf.CountWord]
	_ = [1]bool{}[C.LANES-simd.GroupRows]
	_ = [1]bool{}[C.sizeof_Entry-unsafe.Sizeof(ivf.Entry{})]
	_ = [1]bool{}[C.sizeof_Move-unsafe.Sizeof(ivf.Move{})]
	_ = [1]bool{}[C.sizeof_Word-unsafe.Sizeof(ivf.Word{})]
)

// launchProducts bounds the work of one assignment, so that it is over in milliseconds.
const launchProducts = 1 << 31

// A backend is one set of lists on a device. Flat lists hold the vectors themselves there.
type backend struct {
	*device
	model    *ivf.Model
	onDevice C.Model
	held     ivf.Extent // where the model lies
	used     atomic.Int64
}

// Hold copies a model to the pool.
func (d *device) Hold(m *ivf.Model) (ivf.Backend, error) {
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

func (b *backend) isProduct() bool { return b.model.Coding == simd.Nibbles }

func (b *backend) copyModel() error {
	m, s := b.model, b.streams[0]
	var p plan
	centroids := planned[[4]float32](&p, simd.Padded(m.Lists+1, simd.GroupRows)*m.Width/4)
	turned, words := planned[float32](&p, len(m.Turned.Items)), planned[float32](&p, 32+len(m.Rotation.Factors))
	held, err := b.Take(p.bytes/ivf.UnitBytes, false)
	if err != nil {
		return err
	}
	base := b.address(held.Start)
	b.held, b.onDevice = held, C.Model{
		pool: b.address(0), centroids: centroids.at(base), turned: turned.at(base), words: words.at(base),
		lists: C.u32(m.Lists), width: C.u32(m.Width), rows: C.FLAT_ROWS, pieces: C.u32(m.Width / 4), span: C.u32(m.Rotation.Span),
	}
	for i, start := range m.Rotation.Starts {
		b.onDevice.starts[i] = C.u32(start)
	}
	if m.Metric == store.InnerProduct {
		b.onDevice.inner_product = 1
	}
	if b.isProduct() {
		b.onDevice.rows, b.onDevice.pieces = C.PRODUCT_ROWS, C.u32(simd.Padded(m.CodeBytes(), 16)/16)
	}
	group := make([][4]float32, simd.GroupRows*m.Width/4)
	for list := range m.Lists + 1 {
		for piece := range m.Width / 4 {
			group[piece*simd.GroupRows+list%simd.GroupRows] = [4]float32(m.Centroid(uint32(list))[4*piece:])
		}
		if list%simd.GroupRows == simd.GroupRows-1 || list == m.Lists {
			s.upload(centroids.at(base)+address(list/simd.GroupRows*16*len(group)), arena.AsBytes(group))
		}
	}
	s.upload(turned.at(base), arena.AsBytes(m.Turned.Items))
	s.upload(words.at(base), arena.AsBytes(slices.Concat(m.Words.X[:], m.Words.Y[:], m.Rotation.Factors)))
	return s.wait()
}

func (b *backend) Close() {
	if b.held.Units > 0 {
		b.Give(b.held)
	}
	b.device.Close()
}

func (b *backend) Take(units int, returnsAsMuch bool) (ivf.Extent, error) {
	taken, err := b.pool.take(units, returnsAsMuch)
	b.used.Add(int64(taken.Units))
	return taken, err
}

func (b *backend) Give(e ivf.Extent) {
	b.pool.give(e)
	b.used.Add(-int64(e.Units))
}

// Usage leaves out earlier lists, which last only as long as the searches in them.
func (b *backend) Usage() ivf.Usage {
	return ivf.Usage{Used: b.used.Load() * ivf.UnitBytes, Capacity: b.pool.bytes}
}

func (b *backend) GroupUnits() int { return int(b.onDevice.rows + b.onDevice.pieces*C.PIECE_UNITS) }

func (b *backend) Assign(v *store.Vectors, slots []uint32, nearest []ivf.Key, budget team.Budget) error {
	s, width := b.streams[0], b.model.Width
	for slots := range slices.Chunk(slots, min(ivf.BatchRows(width), max(launchProducts/width/b.model.Lists, 1))) {
		var p plan
		vectors, keys := planned[float32](&p, len(slots)*width), planned[ivf.Key](&p, len(slots))
		if err := budget.Err(); err != nil {
			return err
		}
		for i, slot := range slots {
			simd.Subtract(v.Row(slot), simd.Zeros[:], v.Factor(slot), vectors.in(&s.input)[i*width:])
		}
		// A few vectors keep the device busy by splitting the centroids among more warps.
		bundles := (len(slots) + C.WARPS - 1) / C.WARPS
		stripes := min((b.multiprocessors+bundles-1)/bundles, (b.model.Lists+C.LANES-1)/C.LANES)
		s.upload(s.scratch, s.input.Items[:keys.offset])
		s.setOnes(keys.at(s.scratch), 2*len(slots))
		launch(s, assignKernel, bundles*stripes, 1, C.CentroidArguments{
			model: b.onDevice, vectors: vectors.at(s.scratch), keys: keys.at(s.scratch), count: C.u32(len(slots)), stripes: C.u32(stripes),
		})
		if err := s.download(arena.AsBytes(nearest[:len(slots)]), keys.at(s.scratch)); err != nil {
			return err
		}
		nearest = nearest[len(slots):]
	}
	return nil
}

// Apply rests on the order of the insert stream: a kernel starts when those before it are complete.
func (b *backend) Apply(change *ivf.Change, v *store.Vectors, _ int) error {
	s := b.streams[0]
	b.insert(s, change.Entries, v)
	for moves := range slices.Chunk(change.Moves, insertScratch/C.sizeof_Move) {
		s.upload(s.scratch, arena.AsBytes(moves))
		launch(s, moveKernel, len(moves), C.WARPS, C.MoveArguments{model: b.onDevice, moves: s.scratch, count: C.u32(len(moves))})
	}
	b.publish(s, change.Headers)
	b.publish(s, change.Published)
	return s.wait()
}

func (b *backend) insert(s *stream, all []ivf.Entry, v *store.Vectors) {
	width, kernel := b.model.Width, insertFlatKernel
	if b.isProduct() {
		kernel = insertProductKernel
	}
	for batch := range slices.Chunk(all, ivf.BatchRows(width)) {
		var p plan
		entries, scales, vectors := planned[ivf.Entry](&p, len(batch)), planned[float32](&p, len(batch)), planned[float32](&p, len(batch)*width)
		copy(entries.in(&s.input), batch)
		for i, e := range batch {
			scales.in(&s.input)[i] = v.Factor(e.Slot)
			copy(vectors.in(&s.input)[i*width:], v.Row(e.Slot))
		}
		s.upload(s.scratch, s.input.Items[:p.bytes])
		launch(s, kernel, len(batch), C.WARPS, C.InsertArguments{
			model: b.onDevice, entries: entries.at(s.scratch), scales: scales.at(s.scratch), vectors: vectors.at(s.scratch), count: C.u32(len(batch)),
		})
	}
}

func (b *backend) publish(s *stream, all []ivf.Word) {
	for words := range slices.Chunk(all, insertScratch/C.sizeof_Word) {
		s.upload(s.scratch, arena.AsBytes(words))
		launch(s, publishKernel, len(words), C.THREADS, C.PublishArguments{pool: b.onDevice.pool, words: s.scratch, count: C.u32(len(words))})
	}
}
