package simd

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"
)

// randomGroups returns some groups, a query, and each row's sum by plain arithmetic.
func randomGroups(t *testing.T, random *rand.Rand, coding Coding, rows, codeBytes int, extreme bool) (groups, query []byte, sums []int) {
	draw := func(highest int) int {
		if extreme {
			return highest
		}
		return random.IntN(highest + 1)
	}
	groupBytes := GroupHeadBytes + GroupRows*codeBytes
	groups, sums = guarded[byte](t, Padded(rows, GroupRows)/GroupRows*groupBytes), make([]int, rows)
	if coding == Bytes {
		query = paddedRows(t, 1, codeBytes, codeBytes, func() byte { return byte(draw(2*MaxCode) - MaxCode) })
	} else {
		query = paddedRows(t, 32, codeBytes, codeBytes, func() byte { return byte(draw(MaxEntry)) })
	}
	for row := range rows {
		group, lane := groups[row/GroupRows*groupBytes:], row%GroupRows
		head, codes := (*GroupHead)(unsafe.Pointer(&group[0])), group[GroupHeadBytes:]
		head.Norms[lane], head.Factors[lane] = float32(row), 0x4000_3F00 // a scale of 2, and an error of 0.5
		for i := range codeBytes {
			low, high := draw(15), draw(15)
			if coding == Nibbles {
				codes[i*GroupRows+NibblePlace(lane)] = byte(low | high<<4)
				sums[row] += int(query[32*i+low]) + int(query[32*i+16+high])
			} else {
				level := draw(MaxCode)
				codes[i/4*4*GroupRows+4*lane+i%4] = byte(level)
				sums[row] += level * int(int8(query[i]))
			}
		}
	}
	return groups, query, sums
}

func TestSieves(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for trial := range 80 {
			coding := Coding(trial % 2)
			rows := 1 + random.IntN(SieveRows)
			codeBytes := 4 + 4*random.IntN(40)
			if trial < 8 { // where narrow sums would overflow
				rows, codeBytes = 33, []int{516, 1 << 16}[trial/4]
			}
			groups, query, sums := randomGroups(t, random, coding, rows, codeBytes, trial%4 >= 2 && trial < 8)
			w := Weights{Constant: 7, Square: 0.5, Norm: -3, Dot: -0.25, Error: -10, Offset: int32(sums[0]), Limit: 2000}
			var got, wanted Sieved
			union := set.sieve[coding](&groups[0], rows, codeBytes, &query[0], &w.Constant, &got.Bounds[0])
			portable.sieve[coding](&groups[0], rows, codeBytes, &query[0], &w.Constant, &wanted.Bounds[0])
			for row, sum := range sums {
				bound, bit := got.Bounds[row], uint32(1)<<(row%GroupRows)
				plain := 7 + float64(row)*(0.5*float64(row)-3) - 0.5*float64(sum-sums[0]) - 5
				passed := got.Passed[row/GroupRows]&bit != 0
				if bound != wanted.Bounds[row] || math.Abs(float64(bound)-plain) > 1e-6*math.Abs(plain) || passed != (bound <= w.Limit) || passed && union&bit == 0 {
					t.Fatalf("coding %d, %d bytes, row %d: bound %v, passed %v; expected %v", coding, codeBytes, row, bound, passed, plain)
				}
			}
		}
	})
}
