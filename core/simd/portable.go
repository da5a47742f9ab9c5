package simd

import "unsafe"

var portable = kernelSet{
	name: "portable",
	score: [...]kernel{
		rowByRow(func(query, row []float32, _ float32) float32 { return scaledL2(query, row, 1) }),
		rowByRow(scaledL2),
		rowByRow(negDot),
		rowByRow(codeL2),
		rowByRow(codeNegDot),
	},
	encode:    encodePortable,
	gather:    gatherPortable,
	gatherOwn: gatherPortable,
	prefetch:  func(*byte, int, *uint32, int) {},

	sieve:        [...]sieve{laneByLane(sumBytes), laneByLane(sumNibbles)},
	subtract:     subtractPortable,
	hadamard:     hadamardPortable,
	nearestWords: nearestWordsPortable,
	tabulate:     tabulatePortable,
}

func rowByRow[T byte | float32](score func(query, row []T, scale float32) float32) kernel {
	return func(query, rows *byte, scales *float32, stride int, slots *uint32, count, _ int, scores *float32) {
		width := stride / int(unsafe.Sizeof(T(0)))
		queryValues, out := unsafe.Slice((*T)(unsafe.Pointer(query)), width), unsafe.Slice(scores, count)
		for i, slot := range unsafe.Slice(slots, count) {
			row := unsafe.Slice((*T)(unsafe.Add(unsafe.Pointer(rows), int(slot)*stride)), width)
			var scale float32
			if scales != nil {
				scale = *at(scales, int(slot))
			}
			out[i] = score(queryValues, row, scale)
		}
	}
}

func at[T any](base *T, index int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(base), index*int(unsafe.Sizeof(*base))))
}

// lanes are partial sums. Keeping the same sixteen as the assembly, and adding
// them in the same order, makes results independent of the instruction set.
type lanes [LineFloats]float32

func sumLanes(l *lanes) float32 {
	pair := func(i int) float32 { return (l[i] + l[i+8]) + (l[i+1] + l[i+9]) }
	return (pair(0) + pair(2)) + (pair(4) + pair(6))
}

// fma is a·b + c. The product is exact in float64, so this differs from the
// instruction only in the rare case that rounding twice matters.
func fma(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }

func scaledL2(query, row []float32, scale float32) float32 {
	var sums lanes
	for i, x := range row[:len(query)] {
		difference := fma(-scale, x, query[i])
		sums[i%LineFloats] = fma(difference, difference, sums[i%LineFloats])
	}
	return sumLanes(&sums)
}

func negDot(query, row []float32, _ float32) float32 {
	var sums lanes
	for i, x := range row[:len(query)] {
		sums[i%LineFloats] = fma(query[i], x, sums[i%LineFloats])
	}
	return 0 - sumLanes(&sums)
}

func codeL2(query, row []byte, _ float32) float32 {
	var sum int32
	for i, x := range row[:len(query)] {
		difference := int32(query[i]) - int32(x)
		sum += difference * difference
	}
	return float32(sum)
}

func codeNegDot(query, row []byte, _ float32) float32 {
	var sum int32
	for i, x := range row[:len(query)] {
		sum += int32(int8(query[i])) * int32(x)
	}
	return float32(-sum)
}
