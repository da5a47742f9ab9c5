package store

import (
	"math"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

const (
	// A part up to this size is left in the order that it has.
	leafRows = 32
	// The direction of a split is chosen on a sample of this size, and then refined so many times.
	sampleRows  = 32
	refinements = 2
	// Each side of a split gets at least this fraction of the slots, so that duplicates cannot make the recursion deep.
	smallestSideDivisor = 8
	// A part up to this size is sorted by one thread, and a larger one is split by all.
	taskRows = 4096
)

// SortByLocality reorders the slots from start to end, which no search can see
// yet, so that near vectors lie near in memory.
func (s *Store) SortByLocality(start, end int, budget parallel.Budget) error {
	var order arena.Array[uint32]
	defer order.Release()
	if err := order.Reserve(end - start); err != nil {
		return err
	}
	for i := range order.Items {
		order.Items[i] = uint32(start + i)
	}
	if err := s.OrderByLocality(order.Items, budget); err != nil {
		return err
	}
	return s.permute(uint32(start), order.Items, budget.Progress)
}

// OrderByLocality puts a list of slots in an order in which near vectors follow each
// other. It halves them again and again along a direction in which they spread widely.
func (v *Vectors) OrderByLocality(slots []uint32, budget parallel.Budget) error {
	var heights arena.Array[float32]
	defer heights.Release()
	if err := heights.Reserve(len(slots)); err != nil {
		return err
	}
	var tasks []part
	shared := newSplitter(v, budget)
	err := shared.divide(part{slots, heights.Items}, taskRows, func(p part) { tasks = append(tasks, p) })
	if err != nil {
		return err
	}
	splitters := make([]*splitter, budget.Threads)
	return budget.For(len(tasks), 1, func(worker, task, _ int) error {
		if splitters[worker] == nil {
			splitters[worker] = newSplitter(v, parallel.Budget{Threads: 1, Progress: budget.Progress})
		}
		return splitters[worker].divide(tasks[task], leafRows, func(part) {})
	})
}

// permute moves the slot order[i] to start + i, in place. It uses up order.
func (s *Store) permute(start uint32, order []uint32, progress *parallel.Progress) error {
	spare := make([]byte, s.RowBytes())
	records := s.Records.Items
	// Each cycle of the permutation is followed once. A slot that is done names itself in order.
	for i := range order {
		first := start + uint32(i)
		slot := first
		for order[slot-start] != first {
			if err := progress.Err(); err != nil {
				return err
			}
			source := order[slot-start]
			s.Swap(slot, source, spare)
			records[slot], records[source] = records[source], records[slot]
			order[slot-start] = slot
			slot = source
		}
		order[slot-start] = slot
	}
	return nil
}

// A part is some slots, with room for each one's height along a direction.
type part struct {
	slots   []uint32
	heights []float32
}

// A splitter halves parts, by the dot products of their rows with a direction.
type splitter struct {
	vectors   *Vectors
	table     simd.Table
	budget    parallel.Budget
	direction []float32
	row       Buffer
}

func newSplitter(v *Vectors, budget parallel.Budget) *splitter {
	return &splitter{
		vectors:   v,
		table:     v.TableBy(simd.NegDot),
		budget:    budget,
		direction: make([]float32, v.Width()),
	}
}

// divide splits p until its pieces have at most size slots, and hands those to done.
func (s *splitter) divide(p part, size int, done func(part)) error {
	if len(p.slots) <= size {
		done(p)
		return nil
	}
	threshold := s.chooseDirection(p.slots)
	err := s.budget.For(len(p.slots), taskRows, func(_, start, end int) error {
		s.measure(part{p.slots[start:end], p.heights[start:end]})
		return nil
	})
	if err != nil {
		return err
	}
	low := 0
	for i, height := range p.heights {
		if height < threshold {
			p.slots[i], p.slots[low] = p.slots[low], p.slots[i]
			low++
		}
	}
	if min(low, len(p.slots)-low) < len(p.slots)/smallestSideDivisor {
		low = len(p.slots) / 2
	}
	if err := s.divide(part{p.slots[:low], p.heights[:low]}, size, done); err != nil {
		return err
	}
	return s.divide(part{p.slots[low:], p.heights[low:]}, size, done)
}

// measure sets the heights of a part along the direction.
func (s *splitter) measure(p part) {
	s.table.Score(simd.Address(s.direction), p.slots, p.heights)
	for i, slot := range p.slots {
		p.heights[i] *= s.vectors.Factor(slot)
	}
}

// chooseDirection runs a few rounds of balanced 2-means on a sample, and returns its median height.
func (s *splitter) chooseDirection(slots []uint32) (median float32) {
	sample := part{make([]uint32, sampleRows), make([]float32, sampleRows)}
	for i := range sample.slots {
		sample.slots[i] = slots[i*len(slots)/sampleRows]
	}
	s.aim(sample.slots[:1], sample.slots[sampleRows-1:])
	s.sortByHeight(sample)
	for range refinements {
		s.aim(sample.slots[:sampleRows/2], sample.slots[sampleRows/2:])
		s.sortByHeight(sample)
	}
	return sample.heights[sampleRows/2]
}

// sortByHeight measures a small part, and sorts it by insertion.
func (s *splitter) sortByHeight(p part) {
	s.measure(p)
	for i := 1; i < len(p.slots); i++ {
		for j := i; j > 0 && p.heights[j] < p.heights[j-1]; j-- {
			p.heights[j], p.heights[j-1] = p.heights[j-1], p.heights[j]
			p.slots[j], p.slots[j-1] = p.slots[j-1], p.slots[j]
		}
	}
}

// aim points the direction from some slots to as many others.
func (s *splitter) aim(from, to []uint32) {
	var largest float32
	direction := s.direction
	clear(direction)
	// Each step sets the direction to a row minus the direction. So the rows of from end up subtracted, and those of to added.
	for i := range from {
		for _, slot := range [...]uint32{from[i], to[i]} {
			row := s.vectors.Values(slot, &s.row)
			_, largest = simd.Subtract(row, direction, s.vectors.Factor(slot), direction)
		}
	}
	// With a largest value of 1, heights neither overflow nor vanish.
	simd.Scale(direction, min(1/largest, math.MaxFloat32), direction)
}
