package quant

import (
	"math"
	"slices"
	"sync"

	"annpar/core/simd"
)

// A sketch is a code of 4 bits or 1 bit for each value. The vector is first centred and rotated,
// which makes all its values look alike, so that one small set of levels suits every column.

// A row fits the grid up to this multiple of Reach.
const reachHeadroom = 1.25

// columns is how many values a row of a sketch has. A vector is spread over
// all of them, so the room left in a row's last line adds to its precision.
func (g *Grid) columns() int {
	if g.Kind == Nibbles {
		return 2 * g.Width
	}
	return 8 * (g.Width - simd.BitFactorBytes)
}

// A basis is what all sketches with as many columns share.
type basis struct {
	Rotation
	origin []float32 // of the grid, in steps
}

// bases maps a number of columns to its *basis.
var bases sync.Map

func basisFor(columns int) *basis {
	known, found := bases.Load(columns)
	if !found {
		made := &basis{Rotation: NewRotation(columns), origin: slices.Repeat([]float32{-middle}, columns)}
		known, _ = bases.LoadOrStore(columns, made)
	}
	return known.(*basis)
}

// rotate returns factor·vector − centre, rotated, and its squared length in steps.
func (g *Grid) rotate(vector []float32, factor float32, centre []float32, s *Scratch) (rotated []float32, square float64) {
	rotated = s.rotated.Sized(g.columns())
	length, _ := simd.Subtract(vector, centre, factor, rotated)
	clear(rotated[len(vector):])
	basisFor(len(rotated)).Apply(rotated)
	length /= float64(g.Step)
	return rotated, length * length
}

// onGrid rounds a rotated vector to places on the grid, and returns its squared error.
func (g *Grid) onGrid(rotated []float32, places []byte) float32 {
	return simd.Encode(rotated, basisFor(len(rotated)).origin, 1/g.Step, 1, 0, simd.MaxCode, places)
}

// nearestNibbles has the number of the nearest level to each place on the grid.
func (g *Grid) nearestNibbles() (nearest [simd.MaxCode + 1]byte) {
	const last = byte(len(g.Levels) - 1)
	place := 0
	for i := range last {
		twiceMidpoint := int(g.Levels[i]) + int(g.Levels[i+1])
		for ; 2*place <= twiceMidpoint; place++ {
			nearest[place] = i
		}
	}
	for ; place < len(nearest); place++ {
		nearest[place] = last
	}
	return nearest
}

// encodeNibbles packs 128 columns into each line: the first 64 in the low nibbles, and the rest in the high ones.
func (g *Grid) encodeNibbles(rotated []float32, code []byte, s *Scratch) {
	places := sized(&s.levels, len(rotated))
	g.onGrid(rotated, places)
	nibbles := g.nearestNibbles()
	for start := 0; start < len(code); start += simd.LineBytes {
		// The arrays and the masks spare the inner loop its bounds checks.
		line := (*[simd.LineBytes]byte)(code[start:])
		columns := (*[2 * simd.LineBytes]byte)(places[2*start:])
		for i := range line {
			low := nibbles[columns[i]&simd.MaxCode]
			high := nibbles[columns[simd.LineBytes+i]&simd.MaxCode]
			line[i] = low | high<<4
		}
	}
}

// farthest is the squared length, in steps, past which the scores of bits could overflow.
const farthest = 1e30

// encodeBits writes the sign of each value, and then the factors that scale the signs to the vector.
func (g *Grid) encodeBits(rotated []float32, square float64, code []byte) {
	const signBit = 1 << 31
	var magnitudes float64
	for i := range len(rotated) / 8 {
		var signs uint32
		var part float32
		for bit, x := range (*[8]float32)(rotated[8*i:]) {
			raw := math.Float32bits(x)
			signs |= (raw >> 31) << bit
			part += math.Float32frombits(raw &^ signBit)
		}
		code[i] = byte(signs)
		magnitudes += float64(part)
	}
	factors := simd.BitFactors{Square: float32(min(square, farthest))}
	if magnitudes > 0 {
		factors.Scale = float32(min(square/magnitudes*float64(g.Step), math.Sqrt(farthest)))
	}
	*simd.FactorsOf(code) = factors
}
