package simd

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A row of bits has the sign of each value. Its query has a sign and a small magnitude for each value,
// split into planes of bits, so that a dot product becomes a few counts of bits.

const (
	// A row of bits ends in its BitFactors.
	BitFactorBytes = int(unsafe.Sizeof(BitFactors{}))
	// MaxMagnitude is the largest magnitude of a value in a query for bits.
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
	query = query[:BitQueryBytes(len(levels)/8)]
	return active.packBits(&levels[0], len(levels), &query[0])
}

// packBitsPortable works on eight levels at a time, as the bytes of a word.
func packBitsPortable(first *byte, count int, out *byte) (total int) {
	// A product with lowBits has the sum of a word's bytes in its top byte.
	const lowBits = 0x0101010101010101
	// A product with gather has the low bit of each of a word's bytes in its top byte.
	const gather = 0x0102040810204080
	levels := unsafe.Slice(first, count)
	query := unsafe.Slice(out, queryLines*count/8)
	for i := range len(levels) / 8 {
		word := binary.LittleEndian.Uint64(levels[8*i:])
		signs := (word >> 7) & lowBits
		magnitudes := (word ^ signs*0xFF) + signs // This negates the negative bytes.
		total += int(magnitudes * lowBits >> 56)

		planes := query[signsPlace(i, LineBytes):]
		planes[0] = byte(signs * gather >> 56)
		for plane := range bitPlanes {
			planeBits := (magnitudes >> plane) & lowBits
			planes[(1+plane)*LineBytes] = byte(planeBits * gather >> 56)
		}
	}
	return total
}

// signsPlace is where a query has the signs that meet the i-th item of a row, with so many items to a line.
func signsPlace(i, perLine int) int { return i + i/perLine*perLine*(queryLines-1) }

// estimateBits scores a row by the formula of BitWeights.
func estimateBits(query *byte, row []byte, _ *float32, _ int) float32 {
	const lineWords = LineBytes / 8
	rowWords := unsafe.Slice((*uint64)(unsafe.Pointer(&row[0])), len(row)/8)
	queryWords := (*uint64)(unsafe.Pointer(query))
	sum := 0
	for i, word := range rowWords {
		signs := at(queryWords, signsPlace(i, lineWords))
		differing := word ^ *signs
		for plane := range bitPlanes {
			planeBits := *at(signs, (1+plane)*lineWords)
			sum += bits.OnesCount64(differing&planeBits) << plane
		}
	}
	w := WeightsOf(unsafe.Slice(query, BitQueryBytes(len(row))))
	factors := FactorsOf(row)
	// The conversions keep the compiler from fusing what the assembly rounds.
	product := w.Base + float32(w.Slope*float32(sum))
	return w.Constant + float32(w.Square*factors.Square) + float32(factors.Scale*product)
}
