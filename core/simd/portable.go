package simd

import "unsafe"

// portable is the kernels in plain Go, which any machine runs.
var portable = kernelSet{
	name:     "portable",
	score:    portableScores(),
	encode:   encodePortable,
	gather:   gatherPortable,
	admit:    admitPortable,
	merge:    mergePortable,
	prefetch: func(*byte, int, *uint32, int) {},

	sieve:        [...]sieve{laneByLane(sumBytes), laneByLane(sumNibbles)},
	subtract:     subtractPortable,
	fold:         foldPortable,
	packBits:     packBitsPortable,
	hadamard:     hadamardPortable,
	nearestWords: nearestWordsPortable,
	tabulate:     tabulatePortable,
}

func portableScores() (scores [measureCount]kernel) {
	for e := range ElementCount {
		scores[L2.On(e)] = valueByValue(e, addL2, 1)
		scores[ScaledL2.On(e)] = valueByValue(e, addScaledL2, 1)
		scores[NegDot.On(e)] = valueByValue(e, addDot, -1)
	}
	scores[CodeL2] = byteByByte(codeL2)
	scores[CodeNegDot] = byteByByte(codeNegDot)
	scores[NibbleL2] = nibbleByNibble(codeL2)
	scores[NibbleNegDot] = nibbleByNibble(codeNegDot)
	scores[BitEstimate] = rowByRow(estimateBits)
	return scores
}

// rowByRow makes a kernel of what scores one row.
func rowByRow(score func(query *byte, row []byte, scales *float32, slot int) float32) kernel {
	return func(query, rows *byte, scales *float32, stride int, slots *uint32, count, _ int, scores *float32) {
		for i, slot := range unsafe.Slice(slots, count) {
			row := unsafe.Slice(at(rows, int(slot)*stride), stride)
			*at(scores, i) = score(query, row, scales, int(slot))
		}
	}
}

func floatsAt(first *byte, n int) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(first)), n)
}

// valueByValue makes a kernel for a query of floats. It widens rows of another element one line at a time.
func valueByValue(e Element, add func(sums *lanes, query, row []float32, scale float32), sign float32) kernel {
	return rowByRow(func(first *byte, row []byte, scales *float32, slot int) float32 {
		var sums lanes
		var scale float32
		if scales != nil {
			scale = *at(scales, slot)
		}
		query := floatsAt(first, len(row)/e.Size())
		if e == Float32 {
			add(unescaped(&sums), query, floatsAt(&row[0], len(query)), scale)
		} else {
			var line [LineBytes]float32
			values := unescaped(&line)[:LineBytes/e.Size()]
			for len(row) > 0 {
				e.Widen(row, values)
				add(unescaped(&sums), query[:len(values)], values, scale)
				row = row[LineBytes:]
				query = query[len(values):]
			}
		}
		return 0 + sign*sumLanes(&sums) // Adding 0 turns −0 into 0, as the assembly does.
	})
}

// byteByByte makes a kernel for codes of bytes.
func byteByByte(score func(query, row []byte) int32) kernel {
	return rowByRow(func(query *byte, row []byte, _ *float32, _ int) float32 {
		return float32(score(unsafe.Slice(query, len(row)), row))
	})
}

// nibbleByNibble makes a kernel that turns each line of nibbles into bytes, and scores those.
func nibbleByNibble(score func(query, row []byte) int32) kernel {
	return rowByRow(func(query *byte, row []byte, scales *float32, _ int) float32 {
		var bytes [2 * LineBytes]byte
		var sum int32
		levels := (*[16]byte)(unsafe.Pointer(scales))
		for start := 0; start < len(row); start += LineBytes {
			for i, pair := range row[start:][:LineBytes] {
				bytes[i] = levels[pair&15]
				bytes[LineBytes+i] = levels[pair>>4]
			}
			sum += score(unsafe.Slice(at(query, 2*start), len(bytes)), unescaped(&bytes)[:])
		}
		return float32(sum)
	})
}

// at is &base[index], for a pointer to the first of some items.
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

func addL2(sums *lanes, query, row []float32, _ float32) { addScaledL2(sums, query, row, 1) }

//go:norace
func addScaledL2(sums *lanes, query, row []float32, scale float32) {
	noteReads(query, row)
	for i, x := range row[:len(query)] {
		difference := fma(-scale, x, query[i])
		sums[i%LineFloats] = fma(difference, difference, sums[i%LineFloats])
	}
}

//go:norace
func addDot(sums *lanes, query, row []float32, _ float32) {
	noteReads(query, row)
	for i, x := range row[:len(query)] {
		sums[i%LineFloats] = fma(query[i], x, sums[i%LineFloats])
	}
}

//go:norace
func codeL2(query, row []byte) (sum int32) {
	noteReads(query, row)
	for i, x := range row[:len(query)] {
		difference := int32(query[i]) - int32(x)
		sum += difference * difference
	}
	return sum
}

//go:norace
func codeNegDot(query, row []byte) (sum int32) {
	noteReads(query, row)
	for i, x := range row[:len(query)] {
		sum -= int32(int8(query[i])) * int32(x)
	}
	return sum
}
