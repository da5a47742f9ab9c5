package quant

import (
	"math"

	"annpar/core/kmeans"
	"annpar/core/simd"
)

// The product quantizer gives a nibble to each pair of columns of a rotated residual,
// scaled to a mean square of 1. All pairs then look alike, so they share one set of
// words, which stays in registers.

const (
	// wordRounds is how many rounds of k-means the words get.
	wordRounds = 12
	// wordPrior is how many points a word's last place counts for, which steadies it in a small sample.
	wordPrior = 8
	// MinTangent keeps a lucky code from claiming less error than a table of bytes adds to it.
	MinTangent = 0.2
	// minDivisor is the least length or step to divide by. It leaves the quotient room to be multiplied.
	minDivisor = 1e3 * minStep
)

// GaussianWords suit normal values: a centre, a ring of six and a ring of nine.
func GaussianWords() (w simd.Words) {
	const innerWords, outerWords = 6, 9
	const innerRadius, outerRadius = 0.93, 1.87
	for i := 1; i < len(w.X); i++ {
		radius := innerRadius
		turn := float64(i) / innerWords
		if i > innerWords {
			radius = outerRadius
			turn = (float64(i) + 0.25) / outerWords
		}
		sin, cos := math.Sincos(2 * math.Pi * turn)
		w.X[i], w.Y[i] = float32(radius*cos), float32(radius*sin)
	}
	return w
}

// TrainWords fits the words by k-means to some padded residuals, which Standardize has made.
func TrainWords(values []float32) simd.Words {
	w := GaussianWords()
	if len(values) == 0 {
		return w
	}
	var means [len(w.X)]kmeans.Mean[float32]
	for i := range means {
		means[i] = kmeans.NewMean[float32](2)
	}
	nearest := make([]byte, len(values)/2)
	for range wordRounds {
		w.Nearest(values, 1, nearest)
		for pair, word := range nearest {
			means[word].Add(values[2*pair:], 1)
		}
		for i := range means {
			word := []float32{w.X[i], w.Y[i]}
			means[i].AddCopies(word, wordPrior)
			means[i].MoveCentroid(word)
			w.X[i], w.Y[i] = word[0], word[1]
		}
	}
	return w
}

// Standardize writes the rotated residual of scale·vector, with a mean square of 1, and returns its true length.
func (c *Coder) Standardize(vector, centre []float32, scale float32, out []float32) (length float64) {
	length, _ = simd.Subtract(vector, centre, scale, out)
	c.Rotation.Apply(out)
	factor := math.Sqrt(float64(c.Width)) / max(length, minDivisor)
	simd.Scale(out, float32(factor), out)
	return length
}

// encodeNibbles scales the code so that its product with the residual itself is exact, as RaBitQ does.
// The product with any other vector is then unbiased, with an error that follows from the angle between the two.
func (e *Encoder) encodeNibbles(vector, centre []float32, scale float32) (length, codeScale, codeError float64) {
	length = e.Standardize(vector, centre, scale, e.residual)
	e.Words.Nearest(e.residual, 1, e.code)
	var along float32   // the product of the code with the residual
	var squares float32 // the code's squared length
	for pair, word := range e.code[:e.Width/2] {
		x, y := e.Words.X[word&15], e.Words.Y[word&15]
		along += float32(x*e.residual[2*pair]) + float32(y*e.residual[2*pair+1])
		squares += float32(x*x) + float32(y*y)
	}
	width := float64(e.Width)
	if !(along > 1) { // The code says nothing of the residual.
		return length, 0, length * math.Sqrt(width)
	}
	squaredTangent := float64(squares)*width/float64(along)/float64(along) - 1
	tangent := math.Sqrt(max(squaredTangent, MinTangent*MinTangent))
	codeScale = length * math.Sqrt(width) / float64(along)
	return length, codeScale, length * tangent
}

// Spread bounds, to some standard deviations, the error in the product of a vector with a code whose own error is 1.
func (c *Coder) Spread(length, sigmas float64) float64 {
	return sigmas * length / math.Sqrt(float64(c.Width))
}

// ScaleRounding is the share of a product that the bfloat16 of a code's scale can lose.
const ScaleRounding = 0x1p-7
