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

// A reader is one thread's scan of groups on the CPU.
type reader struct {
	collector
	sight   quant.Sight
	weights simd.Weights
	sieved  simd.Sieved
}

// read collects from some rows in adjacent groups, by the sight and the weights.
func (r *reader) read(coder *quant.Coder, groups unsafe.Pointer, rows int) {
	codeBytes, groupBytes := coder.CodeBytes(), coder.GroupBytes()
	for done := 0; done < rows && r.room(&r.pending, simd.SieveRows); {
		n := min(rows-done, simd.SieveRows)
		if len(r.best.items) < r.k { // all pass until there is a bound, so one is sought early
			n = min(n, simd.Padded(r.due-len(r.pending.items), simd.GroupRows))
		}
		first := unsafe.Add(groups, done/simd.GroupRows*groupBytes)
		r.weights.Limit = r.bound
		if simd.Sieve(coder.Coding, (*byte)(first), n, codeBytes, &r.sight.Levels[0], &r.weights, &r.sieved) {
			r.admit(first, n, groupBytes)
		}
		if done += n; len(r.pending.items) >= r.due {
			r.tighten()
		}
	}
}

func (r *reader) admit(groups unsafe.Pointer, rows, groupBytes int) {
	pending := r.pending.items
	for start := 0; start < rows; start += simd.GroupRows {
		head := (*simd.GroupHead)(unsafe.Add(groups, start/simd.GroupRows*groupBytes))
		passed := uint64(r.sieved.Passed[start/simd.GroupRows]) & (1<<min(rows-start, simd.GroupRows) - 1)
		for ; passed != 0; passed &= passed - 1 {
			lane := bits.TrailingZeros64(passed) % simd.GroupRows
			if slot := atomic.LoadUint32(&head.Slots[lane]); r.allows(slot) {
				pending = append(pending, NewKey(r.sieved.Bounds[start+lane], slot))
			}
		}
	}
	r.pending.items = pending
}

// rank returns the n centroids that score best against a padded vector, in order. They last until the reader's next use.
func (r *reader) rank(m *Model, measure simd.Measure, vector []float32, n int) ([]Key, error) {
	r.start(m.scorer(measure), vector, n, store.Unbounded)
	coder, middle := quant.NewByteCoder(m.Width), m.Outliers()
	if measure == simd.L2 {
		r.weights = coder.Distances(r.sight.AimBytes(vector, m.Centroid(middle)))
	} else {
		r.weights = m.products(r.sight.AimBytes(vector, simd.Zeros[:]), m.outlierKey(vector))
	}
	r.read(&coder, unsafe.Pointer(&m.coded.Items[0]), m.ListCount)
	if r.drain(); r.err != nil {
		return nil, r.err
	}
	slices.Sort(r.found.items)
	return r.found.items[:n], nil
}

// outlierKey is how the outliers' centroid scores under inner product.
func (m *Model) outlierKey(vector []float32) Key {
	return NewKey(-simd.Dot(vector, m.Centroid(m.Outliers())), m.Outliers())
}

// products are the weights under inner product for a list with its score.
func (m *Model) products(e quant.Estimator, list Key) simd.Weights {
	return m.Products(e, float64(list.Score())-m.Rounding()*e.Length*float64(m.Lengths.Items[list.Number()]))
}
