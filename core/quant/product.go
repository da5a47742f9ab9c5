package quant

import (
	"math"

	"annpar/core/simd"
)

// The product quantizer gives a nibble to each pair of columns of a rotated residual,
// scaled to a mean square of 1. All pairs then look alike, so they share one set of
// words, which stays in registers.

const (
	wordRounds = 12
	// wordPrior is how many points a word's last place counts for, which steadies it in a small sample.
	wordPrior = 8
	// MinTangent keeps a lucky code from claiming less error than a table of bytes adds to it.
	MinTangent = 0.2
)

// GaussianWords suit normal values: a centre, a ring of six and a ring of nine.
func GaussianWords() (w simd.Words) {
	for i := 1; i < len(w.X); i++ {
		radius, turn := 0.93, float64(i)/6
		if i > 6 {
			radius, turn = 1.87, (float64(i)+0.25)/9
		}
		sin, cos := math.Sincos(2 * math.Pi * turn)
		w.X[i], w.Y[i] = float32(radius*cos), float32(radius*sin)
	}
	return w
}

// TrainWords fits the words by k-means to some padded residuals, which Standardize has made.
func TrainWords(values []float32) simd.Words {
	w, nearest := GaussianWords(), make([]byte, len(values)/2)
	for round := 0; round < wordRounds && len(values) > 0; round++ {
		var x, y, count [len(w.X)]float64
		w.Nearest(values, 1, nearest)
		for pair, word := range nearest {
			x[word], y[word] = x[word]+float64(values[2*pair]), y[word]+float64(values[2*pair+1])
			count[word]++
		}
		for i := range w.X {
			w.X[i] = float32((x[i] + wordPrior*float64(w.X[i])) / (count[i] + wordPrior))
			w.Y[i] = float32((y[i] + wordPrior*float64(w.Y[i])) / (count[i] + wordPrior))
		}
	}
	return w
}

// Standardize writes the rotated residual of scale·vector, with a mean square of 1, and returns its true length.
func (c *Coder) Standardize(vector, centre []float32, scale float32, out []float32) (length float64) {
	length, _ = simd.Subtract(vector, centre, scale, out)
	c.Rotation.Apply(out)
	simd.Scale(out, float32(math.Sqrt(float64(c.Width))/max(length, 1e3*minStep)), out)
	return length
}

// encodeNibbles scales the code so that its product with the residual itself is exact, as RaBitQ does.
// The product with any other vector is then unbiased, with an error that follows from the angle between the two.
func (e *Encoder) encodeNibbles(vector, centre []float32, scale float32) (length, codeScale, codeError float64) {
	length = e.Standardize(vector, centre, scale, e.residual)
	e.Words.Nearest(e.residual, 1, e.code)
	var along, squares float32
	for pair, word := range e.code[:e.Width/2] {
		x, y := e.Words.X[word&15], e.Words.Y[word&15]
		along += float32(x*e.residual[2*pair]) + float32(y*e.residual[2*pair+1])
		squares += float32(x*x) + float32(y*y)
	}
	width := float64(e.Width)
	if !(along > 1) {
		return length, 0, length * math.Sqrt(width)
	}
	tangent := math.Sqrt(max(float64(squares)*width/float64(along)/float64(along)-1, MinTangent*MinTangent))
	return length, length * math.Sqrt(width) / float64(along), length * tangent
}

// Spread bounds, to some standard deviations, the error in the product of a vector with a code whose own error is 1.
func (c *Coder) Spread(length, sigmas float64) float64 {
	return sigmas * length / math.Sqrt(float64(c.Width))
}

// ScaleRounding is the share of a product that the bfloat16 of a code's scale can lose.
const ScaleRounding = 0x1p-7

// AimNibbles readies the sight for vector − centre, both rotated.
func (s *Sight) AimNibbles(c *Coder, vector, centre []float32, sigmas float64) Estimator {
	s.resize(c.Width, 8*c.Width)
	length, largest := simd.Subtract(vector, centre, 1, s.residual)
	step := max(largest*c.reach/(simd.TableZero-0.51), 1e3*minStep)
	c.Words.Tabulate(s.residual, 1/step, s.Levels)
	// The tables' rounding counts as a longer vector would.
	blurred := math.Sqrt(length*length + 0.4*float64(c.Width)*float64(step)*float64(step))
	return Estimator{
		Length: length, Step: float64(step), Offset: int32(c.Width / 2 * simd.TableZero),
		Spread: c.Spread(blurred, sigmas), Blur: length * ScaleRounding,
	}
}
