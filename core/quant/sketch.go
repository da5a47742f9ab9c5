package quant

import (
	"math"
	"slices"
	"sync"

	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// middle is where the centre lies on the grid of a sketch.
	middle = simd.MaxCode / 2.0
	// The grid reaches this many standard deviations of the values of a long row.
	gridSigmas = 3.2
	// A row fits up to this multiple of Reach.
	reachHeadroom = 1.25
	lloydRounds   = 40
)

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

var bases sync.Map

func basisFor(columns int) *basis {
	known, found := bases.Load(columns)
	if !found {
		known, _ = bases.LoadOrStore(columns, &basis{NewRotation(columns), slices.Repeat([]float32{-middle}, columns)})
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

// onGrid rounds a rotated vector to bytes, and returns its squared error.
func (g *Grid) onGrid(rotated []float32, levels []byte) float32 {
	return simd.Encode(rotated, basisFor(len(rotated)).origin, 1/g.Step, 1, 0, simd.MaxCode, levels)
}

// fitSketch chooses the centre, the step and the levels for the first count rows.
func (c *Codes) fitSketch(rows *store.Store, count int, budget parallel.Budget) error {
	var s Scratch
	v := &rows.Vectors
	sample := withoutOutliers(v, sampleOf(rows, count))
	c.Origin.Release()
	if err := c.Origin.Grow(v.Width()); err != nil {
		return err
	}
	centre, sums := c.Origin.Items, make([]float64, v.Width())
	for _, slot := range sample {
		for column, x := range v.Values(slot, &s.row) {
			sums[column] += float64(x * v.Factor(slot))
		}
	}
	for column, sum := range sums {
		centre[column] = float32(sum / float64(len(sample)))
	}
	radius := func(slot uint32) float64 {
		length, _ := simd.Subtract(v.Values(slot, &s.row), centre, v.Factor(slot), s.rotated.Sized(len(centre)))
		return length
	}
	radii, squares := make([]float64, len(sample)), 0.0
	for i, slot := range sample {
		radii[i] = radius(slot)
		squares += float64(radii[i] * radii[i])
	}
	slices.Sort(radii)
	long, longest := radii[len(radii)*19/20], radii[len(radii)-1]
	if v.Metric == store.InnerProduct { // the longest are the likeliest answers, so the grid is for them
		for slot := uint32(0); int(slot) < count && budget.Err() == nil; slot++ {
			if !rows.IsFree(slot) {
				longest = max(longest, radius(slot))
			}
		}
		long = longest
	}

	c.Grid = Grid{Kind: c.Kind, Width: c.Kind.RowBytes(v.Dim), Fitted: count}
	step := max(gridSigmas*long/math.Sqrt(float64(c.columns()))/middle, minStep)
	c.Step, c.Reach, c.Spread = float32(step), float32(longest/step*longest/step), float32(squares/float64(len(sample))/step/step)
	if c.Kind == Nibbles {
		c.fitLevels(v, sample, &s)
	}
	return budget.Err()
}

// fitLevels places the levels where the sample's values lie (Lloyd's algorithm).
func (c *Codes) fitLevels(v *store.Vectors, sample []uint32, s *Scratch) {
	var counts [simd.MaxCode + 1]int
	levels := sized(&s.levels, c.columns())
	for _, slot := range sample {
		rotated, square := c.rotate(v.Values(slot, &s.row), v.Factor(slot), c.Origin.Items, s)
		if v.Metric == store.InnerProduct && square > 1e-20 {
			simd.Scale(rotated, float32(math.Sqrt(float64(c.Reach)/square)), rotated)
		}
		c.onGrid(rotated, levels)
		for _, level := range levels {
			counts[level]++
		}
	}
	var places [len(c.Levels)]float64
	for i := range places {
		places[i] = middle + 7*(float64(i)-7.5)
	}
	for range lloydRounds {
		var sums, members [len(places)]int
		nearest := 0
		for level, count := range counts {
			for nearest+1 < len(places) && float64(2*level) > places[nearest]+places[nearest+1] {
				nearest++
			}
			sums[nearest], members[nearest] = sums[nearest]+level*count, members[nearest]+count
		}
		for i, n := range members {
			if n > 0 {
				places[i] = float64(sums[i]) / float64(n)
			}
		}
	}
	for i, place := range places {
		c.Levels[i] = byte(math.Round(place))
	}
	loss, nibbles := 0, c.nibbles()
	for level, count := range counts {
		loss += count * squareOf(level-int(c.Levels[nibbles[level]]))
	}
	c.Loss = float32(loss)/float32(len(sample)) + roundingLoss(c.columns())
}

func squareOf(x int) int { return x * x }

// nibbles has the number of the nearest level to each byte.
func (g *Grid) nibbles() (nearest [simd.MaxCode + 1]byte) {
	level := 0
	for i := range byte(len(g.Levels) - 1) {
		for ; 2*level <= int(g.Levels[i])+int(g.Levels[i+1]); level++ {
			nearest[level] = i
		}
	}
	for ; level < len(nearest); level++ {
		nearest[level] = byte(len(g.Levels) - 1)
	}
	return nearest
}

func (g *Grid) encodeNibbles(rotated []float32, code []byte, s *Scratch) {
	levels, nibbles := sized(&s.levels, len(rotated)), g.nibbles()
	g.onGrid(rotated, levels)
	for start := 0; start < len(code); start += simd.LineBytes {
		line, pairs := (*[simd.LineBytes]byte)(code[start:]), (*[2 * simd.LineBytes]byte)(levels[2*start:])
		for i := range line {
			line[i] = nibbles[pairs[i]&simd.MaxCode] | nibbles[pairs[simd.LineBytes+i]&simd.MaxCode]<<4
		}
	}
}

// farthest is the squared length, in steps, past which the scores of bits could overflow.
const farthest = 1e30

func (g *Grid) encodeBits(rotated []float32, square float64, code []byte) {
	var magnitudes float64
	for i := range len(rotated) / 8 {
		var signs, part = uint32(0), float32(0)
		for bit, x := range (*[8]float32)(rotated[8*i:]) {
			raw := math.Float32bits(x)
			signs, part = signs|raw>>31<<bit, part+math.Float32frombits(raw&^(1<<31))
		}
		code[i], magnitudes = byte(signs), magnitudes+float64(part)
	}
	factors := simd.BitFactors{Square: float32(min(square, farthest))}
	if magnitudes > 0 {
		factors.Scale = float32(min(square/magnitudes*float64(g.Step), math.Sqrt(farthest)))
	}
	*simd.FactorsOf(code) = factors
}
