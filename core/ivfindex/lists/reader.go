package lists

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// A reader is one thread's scan of coded entries on the CPU. The kernel simd.Sieve finds a lower bound on each entry's
// score, and the entries whose bound is within the collector's ceiling become its candidates.
type reader struct {
	collector
	sight   quant.Sight  // the query, in the form in which the kernel multiplies it with codes
	weights simd.Weights // how the kernel turns those products into bounds
	sieved  simd.Sieved  // the kernel's output
}

// read scans some entries in adjacent groups. The sight and the weights must be set for their list.
func (r *reader) read(coder *quant.Coder, groups unsafe.Pointer, rows int) {
	codeBytes, groupBytes := coder.CodeBytes(), coder.GroupBytes()
	for done := 0; done < rows; {
		if !r.makeRoom(&r.pending, simd.SieveRows) {
			return
		}
		n := min(rows-done, simd.SieveRows)
		if len(r.best.items) < r.k { // Every entry passes until there are k results, so it stops early to find them.
			n = min(n, simd.Padded(r.due-len(r.pending.items), simd.GroupRows))
		}
		first := unsafe.Add(groups, done/simd.GroupRows*groupBytes)
		r.weights.Limit = r.ceiling
		anyPassed := simd.Sieve(coder.Coding, (*byte)(first), n, codeBytes, &r.sight.Levels[0], &r.weights, &r.sieved)
		if anyPassed {
			r.admit(first, n, groupBytes)
		}
		if len(r.pending.items) >= r.due {
			r.tighten()
		}
		done += n
	}
}

// admit makes candidates of the entries that the kernel has just passed.
func (r *reader) admit(groups unsafe.Pointer, rows, groupBytes int) {
	pending := r.pending.items
	for start := 0; start < rows; start += simd.GroupRows {
		group := start / simd.GroupRows
		head := (*simd.GroupHead)(unsafe.Add(groups, group*groupBytes))
		filledLanes := uint64(1)<<min(rows-start, simd.GroupRows) - 1
		for passed := uint64(r.sieved.Passed[group]) & filledLanes; passed != 0; passed &= passed - 1 {
			lane := bits.TrailingZeros64(passed) % simd.GroupRows // The remainder spares a bounds check.
			slot := atomic.LoadUint32(&head.Slots[lane])          // The writer may be erasing it.
			if r.allows(slot) {
				pending = append(pending, NewKey(r.sieved.Bounds[start+lane], slot))
			}
		}
	}
	r.pending.items = pending
}

// rank returns the n centroids that score best against a padded vector, in order. They last until the reader's next use.
func (r *reader) rank(m *Model, measure simd.Measure, vector []float32, n int) ([]Key, error) {
	r.start(m.scorer(measure), vector, n, store.Unbounded)
	coder := quant.NewByteCoder(m.Width)
	// The centroids are coded as the entries of one list, which has the outliers' centroid as its own.
	if measure == simd.L2 {
		r.weights = coder.Distances(r.sight.AimBytes(vector, m.Centroid(m.Outliers())))
	} else {
		r.weights = m.innerProductWeights(r.sight.AimBytes(vector, simd.Zeros[:]), m.outlierKey(vector))
	}
	r.read(&coder, unsafe.Pointer(&m.coded.Items[0]), m.ListCount)
	r.drain()
	if r.err != nil {
		return nil, r.err
	}
	slices.Sort(r.found.items)
	return r.found.items[:n], nil
}

// aim sets the sight to a query's residual from a list's centroid, or with None to the query itself.
func (r *reader) aim(q *Query, list uint32) quant.Estimator {
	m := q.Model
	centre := simd.Zeros[:]
	if m.HasProductCodes() {
		if list != None {
			centre = m.rotatedCentroid(list)
		}
		return r.sight.AimNibbles(&m.Coder, q.Rotated, centre, q.Sigmas)
	}
	if list != None {
		centre = m.Centroid(list)
	}
	return r.sight.AimBytes(q.Vector, centre)
}

// outlierKey is the key of the outliers' list for a query under inner product.
func (m *Model) outlierKey(vector []float32) Key {
	return NewKey(-simd.Dot(vector, m.Centroid(m.Outliers())), m.Outliers())
}

// innerProductWeights bound the scores in the list with a key. An entry scores as its centroid does, plus its residual.
func (m *Model) innerProductWeights(e quant.Estimator, list Key) simd.Weights {
	rounding := m.Rounding() * e.Length * float64(m.Lengths.Items[list.Number()])
	return m.Products(e, float64(list.Score())-rounding)
}
