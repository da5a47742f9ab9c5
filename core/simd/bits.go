package simd

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

const (
	// A row of bits ends in its BitFactors.
	BitFactorBytes = int(unsafe.Sizeof(BitFactors{}))
	// MaxMagnitude is the largest in a query for bits.
	MaxMagnitude = 1<<bitPlanes - 1
	bitPlanes    = 2
	// queryLines go with each line of a row: one of signs, the planes of the magnitudes from the lowest, and a spare.
	queryLines = 4
)

// BitFactors are a row's part in BitWeights' formula.
type BitFactors struct{ Square, Scale float32 }

// BitWeights turn the sum of the query's magnitudes, where its sign is not the row's bit, into a score:
//
//	Constant + Square·row.Square + row.Scale·(Base + Slope·sum)
type BitWeights struct{ Constant, Square, Base, Slope float32 }

// BitQueryBytes is the size of a query for rows of a size. Its weights come last.
func BitQueryBytes(rowBytes int) int { return queryLines*rowBytes + int(unsafe.Sizeof(BitWeights{})) }

// FactorsOf are those of a row of bits.
func FactorsOf(row []byte) *BitFactors {
	return (*BitFactors)(unsafe.Pointer(&row[len(row)-BitFactorBytes]))
}

// WeightsOf are those of a query for bits.
func WeightsOf(query []byte) *BitWeights {
	return (*BitWeights)(unsafe.Pointer(&query[len(query)-BitQueryBytes(0)]))
}

// PackBitQuery lays out a level within ±MaxMagnitude for each bit of a row, and returns the sum of their
// magnitudes. Those that meet the row's factors must be 0.
func PackBitQuery(levels, query []byte) int {
	return active.packBits(&levels[0], len(levels), &query[:BitQueryBytes(len(levels)/8)][0])
}

func packBitsPortable(first *byte, count int, out *byte) (total int) {
	const lowBits, gather = 0x0101010101010101, 0x0102040810204080
	levels, query := unsafe.Slice(first, count), unsafe.Slice(out, queryLines*count/8)
	for i := range len(levels) / 8 {
		word, planes := binary.LittleEndian.Uint64(levels[8*i:]), query[i/LineBytes*LineBytes*(queryLines-1)+i:]
		signs := word >> 7 & lowBits
		magnitudes := word ^ signs*0xFF + signs
		planes[0], total = byte(signs*gather>>56), total+int(magnitudes*lowBits>>56)
		for plane := range bitPlanes {
			planes[(1+plane)*LineBytes] = byte(magnitudes >> plane & lowBits * gather >> 56)
		}
	}
	return total
}

func estimateBits(query *byte, row []byte, _ *float32, _ int) float32 {
	const lineWords = LineBytes / 8
	sum := 0
	for i, word := range unsafe.Slice((*uint64)(unsafe.Pointer(&row[0])), len(row)/8) {
		signs := at((*uint64)(unsafe.Pointer(query)), i/lineWords*lineWords*(queryLines-1)+i)
		for plane := range bitPlanes {
			sum += bits.OnesCount64((word^*signs)&*at(signs, (plane+1)*lineWords)) << plane
		}
	}
	w, factors := WeightsOf(unsafe.Slice(query, BitQueryBytes(len(row)))), FactorsOf(row)
	// The conversions keep the compiler from fusing what the assembly rounds.
	return w.Constant + float32(w.Square*factors.Square) + float32(factors.Scale*(w.Base+float32(w.Slope*float32(sum))))
}
