package simd

import (
	"math"
	"unsafe"
)

// Zeros is as long as any padded vector, rotated or not.
var Zeros [1<<16 + 8*LineBytes]float32

// Up to this, a float32 sum of squares may have lost terms to underflow.
const minAccurateSquares = 1e-30

// Subtract writes scale·vector − centre to out, and returns its length and its largest magnitude. All are padded.
func Subtract(vector, centre []float32, scale float32, out []float32) (length float64, largest float32) {
	n := len(vector)
	squares, largest := active.subtract(&vector[0], &centre[:n][0], n, scale, &out[:n][0])
	sum := float64(squares)
	isAccurate := squares > minAccurateSquares && squares <= math.MaxFloat32
	if !isAccurate && largest > 0 {
		sum = 0
		for _, x := range out[:n] {
			sum += float64(x) * float64(x)
		}
	}
	return math.Sqrt(sum), largest
}

// Scale writes factor·vector to out, and returns its length and its largest magnitude. Both are padded, and they may be the same.
func Scale(vector []float32, factor float32, out []float32) (length float64, largest float32) {
	return Subtract(vector, Zeros[:], factor, out)
}

func subtractPortable(vector, centre *float32, count int, scale float32, out *float32) (squares, largest float32) {
	var sums lanes
	for i, x := range unsafe.Slice(vector, count) {
		difference := fma(scale, x, -*at(centre, i))
		*at(out, i) = difference
		largest = max(largest, difference, -difference)
		sums[i%LineFloats] = fma(difference, difference, sums[i%LineFloats])
	}
	return sumLanes(&sums), largest
}

// Hadamard multiplies values by factors, and applies the Walsh–Hadamard transform. There are 2ⁿ ≥ 16 of each.
func Hadamard(values, factors []float32) {
	active.hadamard(&values[0], &factors[:len(values)][0], len(values))
}

func hadamardPortable(first, factors *float32, count int) {
	values := unsafe.Slice(first, count)
	for i := range values {
		values[i] *= *at(factors, i)
	}
	for span := 1; span < count; span *= 2 {
		// i goes through the places in which the bit of span is clear.
		for i := 0; i < count; i = (i + 1 + span) &^ span {
			values[i], values[i+span] = values[i]+values[i+span], values[i]-values[i+span]
		}
	}
}

// Fold turns the halves of a padded vector into their sum and their difference, and keeps its length.
func Fold(values []float32) { active.fold(&values[0], len(values)/2) }

func foldPortable(first *float32, half int) {
	const perRoot2 = 1 / math.Sqrt2
	values := unsafe.Slice(first, 2*half)
	for i, x := range values[:half] {
		y := values[half+i]
		values[i] = (x + y) * perRoot2
		values[half+i] = (x - y) * perRoot2
	}
}

// Words are the sixteen points in the plane that a nibble chooses from.
type Words struct{ X, Y [16]float32 }

// Nearest writes the number of the word that is nearest to each pair of padded values, times scale.
func (w *Words) Nearest(values []float32, scale float32, out []byte) {
	active.nearestWords(&values[0], len(values), scale, &w.X[0], &out[:len(values)/2][0])
}

func nearestWordsPortable(values *float32, count int, scale float32, first *float32, out *byte) {
	words := (*Words)(unsafe.Pointer(first))
	for pair := range count / 2 {
		x, y := float32(*at(values, 2*pair)*scale), float32(*at(values, 2*pair+1)*scale)
		best := uint32(math.MaxUint32)
		for i := range words.X {
			dx, dy := x-words.X[i], y-words.Y[i]
			// The word's number takes the last four bits of its distance, so one minimum finds both.
			distance := math.Float32bits(fma(dy, dy, dx*dx))
			best = min(best, (distance&^15)|uint32(i))
		}
		*at(out, pair) = byte(best & 15)
	}
}

// TableZero is the entry of a table that stands for a product of 0.
const TableZero = (MaxEntry + 1) / 2

// Tabulate writes the rounded products, times perStep, of each pair of padded values with
// each word. The caller vouches that they are below TableZero in magnitude.
func (w *Words) Tabulate(values []float32, perStep float32, out []byte) {
	active.tabulate(&values[0], len(values), perStep, &w.X[0], &out[:8*len(values)][0])
}

func tabulatePortable(values *float32, count int, perStep float32, first *float32, out *byte) {
	words := (*Words)(unsafe.Pointer(first))
	for pair := range count / 2 {
		x, y := *at(values, 2*pair), *at(values, 2*pair+1)
		for i := range words.X {
			product := fma(y, words.Y[i]*perStep, x*float32(words.X[i]*perStep))
			*at(out, 16*pair+i) = byte(math.RoundToEven(float64(product)) + TableZero)
		}
	}
}
