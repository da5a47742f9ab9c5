package simd

import "unsafe"

// LineBytes is the size of a cache line. Rows and queries are padded with zeros
// to a whole number of lines, so no kernel has a partial vector to read.
const LineBytes = 64

// LineFloats is the number of float32 values in a line.
const LineFloats = LineBytes / 4

// Padded rounds n up to a multiple of unit.
func Padded(n, unit int) int { return (n + unit - 1) / unit * unit }

// A Measure scores a row against a query. Smaller is nearer.
type Measure int

// These take a query of float32, and rows of any Element.
const (
	L2       Measure = iota // Σ (q − x)²
	ScaledL2                // Σ (q − scale·x)², with a scale for each row
	NegDot                  // −Σ q·x
	valueMeasures
)

// On is one of those measures for rows of another element than Float32.
func (m Measure) On(e Element) Measure { return m + valueMeasures*Measure(e) }

const (
	CodeL2     = valueMeasures*Measure(ElementCount) + iota // Σ (q − x)² on bytes up to MaxCode
	CodeNegDot                                              // −Σ q·x for rows up to MaxCode and signed queries within ±MaxCode
	// In these two, a row's byte is two choices among 16 such bytes, which come in place of the scales. The low
	// nibbles of a line meet one line of the query, and the high nibbles the next.
	NibbleL2
	NibbleNegDot
	// BitEstimate is described at BitWeights.
	BitEstimate
	measureCount
)

// MaxCode is the largest code. With seven bits, a difference of two codes fits
// a signed byte and two products fit 16 bits, which halves the instructions.
const MaxCode = 127

// A kernel scores count > 0 rows, prefetching `ahead` rows in advance.
type kernel func(query, rows *byte, scales *float32, stride int, slots *uint32, count, ahead int, scores *float32)

// prefetchBytes is about how much is asked of memory ahead of its use.
const prefetchBytes = 1536

// A Table is rows in memory bound to the kernel that scores them.
type Table struct {
	kernel kernel
	rows   *byte
	scales *float32
	stride int
	ahead  int // how many rows are prefetched in advance
}

// NewTable binds rows of width elements each. Only ScaledL2 and the measures of nibbles read scales.
func NewTable[T byte | float32](m Measure, rows []T, width int, scales []float32) Table {
	stride := width * int(unsafe.Sizeof(rows[0]))
	return Table{
		kernel: active.score[m],
		rows:   Address(rows),
		scales: unsafe.SliceData(scales),
		stride: stride,
		ahead:  Padded(max(prefetchBytes/stride, 1), 4),
	}
}

// Stride is the size of a row in bytes.
func (t *Table) Stride() int { return t.stride }

// Row is where a slot's row starts.
func (t *Table) Row(slot uint32) *byte { return at(t.rows, int(slot)*t.stride) }

// Address is how a padded query is handed to a Table.
func Address[T any](values []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(values))) }

// Score writes the score of each slot's row to scores. The caller vouches that
// the slots lie within the table.
func (t *Table) Score(query *byte, slots []uint32, scores []float32) {
	n := len(slots)
	if n > 0 {
		active.prefetch(t.rows, t.stride, &slots[0], min(n, t.ahead))
		t.kernel(query, t.rows, t.scales, t.stride, &slots[0], n, t.ahead, &scores[:n][0])
	}
}

// ScoreCached is Score for rows that were read a moment ago.
func (t *Table) ScoreCached(query *byte, slots []uint32, scores []float32) {
	n := len(slots)
	if n > 0 {
		t.kernel(query, t.rows, t.scales, t.stride, &slots[0], n, 0, &scores[:n][0])
	}
}

// Prefetch starts loading the given rows of width elements each.
func Prefetch[T any](rows []T, width int, which []uint32) {
	if len(which) > 0 {
		active.prefetch(Address(rows), width*int(unsafe.Sizeof(rows[0])), unescaped(&which[0]), len(which))
	}
}

// PrefetchBytes starts loading some whole lines. They need not all exist.
func PrefetchBytes(first *byte, size int) {
	var row uint32
	active.prefetch(first, size, unescaped(&row), 1)
}

// Dot is the dot product of two padded vectors.
func Dot(a, b []float32) float32 {
	var first uint32
	var score float32
	active.score[NegDot](Address(a), Address(b[:len(a)]), nil, 4*len(a), unescaped(&first), 1, 0, unescaped(&score))
	return -score
}

// unescaped keeps a local on the stack. No kernel holds on to a pointer, but
// the compiler cannot see that through a function value.
func unescaped[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}
