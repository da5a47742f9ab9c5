package simd

import (
	"math"
	"unsafe"
)

// Encode writes round((scale·vector − origin)·perStep), held within lowest and
// highest, to code. It returns the squared error in steps. The vector is padded.
func Encode(vector, origin []float32, scale, perStep, lowest, highest float32, code []byte) float32 {
	n := len(vector)
	return active.encode(&vector[0], &origin[:n][0], n, scale, perStep, lowest, highest, &code[:n][0])
}

func encodePortable(vector, origin *float32, count int, scale, perStep, lowest, highest float32, code *byte) float32 {
	var losses lanes
	for i, x := range unsafe.Slice(vector, count) {
		// The conversions keep the compiler from fusing what the assembly rounds.
		steps := float32((float32(x*scale) - *at(origin, i)) * perStep)
		level := float32(math.RoundToEven(float64(min(max(steps, lowest), highest))))
		*at(code, i) = byte(int8(level))
		losses[i%LineFloats] = fma(steps-level, steps-level, losses[i%LineFloats])
	}
	return sumLanes(&losses)
}
