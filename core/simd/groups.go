package simd

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// GroupRows is how many rows are interleaved in a group, so that a lane of a vector stands for a row.
const GroupRows = 32

// A GroupHead comes before a group's codes.
type GroupHead struct {
	Slots [GroupRows]uint32
	Norms [GroupRows]float32
	// The high half of a factor is the scale of the row's code, and the low half its error. Both are bfloat16.
	Factors [GroupRows]uint32
}

// GroupHeadBytes is the size of a GroupHead.
const GroupHeadBytes = int(unsafe.Sizeof(GroupHead{}))

// A Coding is a form of the codes in a group.
type Coding int

const (
	// Bytes up to MaxCode, four of each row in turn. The query is as many signed bytes.
	Bytes Coding = iota
	// Nibbles, a byte of each row in turn. The query is a table of 16 bytes up to MaxEntry for each nibble.
	Nibbles
	codingCount
)

// MaxEntry is the largest byte of a table. Four add up within a byte.
const MaxEntry = 63

// NibblePlace is where a row's byte lies among the group's. In this order, widening the sums sorts them.
func NibblePlace(row int) int { return row%8*4 + row/8 }

// Weights turn a row's sum into a lower bound on its score:
//
//	Constant + norm·(Square·norm + Norm) + scale·(sum − Offset)·Dot + error·Error
type Weights struct {
	Constant, Square, Norm, Dot, Error float32
	Offset                             int32
	Limit                              float32 // a row passes unless its bound is above this
}

// SieveRows is the most rows that one Sieve takes.
const SieveRows = 8 * GroupRows

// Sieved is what a Sieve found. Bits past the last row may be set.
type Sieved struct {
	Bounds [SieveRows]float32
	Passed [SieveRows / GroupRows]uint32
}

// A sieve takes Weights and Sieved by their first fields. It returns the union of the words of Passed that it wrote.
type sieve func(groups *byte, rows, codeBytes int, query *byte, weights, out *float32) uint32

// Sieve bounds the scores of the rows > 0 of some whole groups, and reports whether any may have passed.
// codeBytes, of one row, is a multiple of 4.
func Sieve(coding Coding, groups *byte, rows, codeBytes int, query *byte, weights *Weights, out *Sieved) bool {
	return active.sieve[coding](groups, rows, codeBytes, query, &weights.Constant, &out.Bounds[0]) != 0
}

// laneByLane touches only the rows asked for, so the race detector lets a writer fill the others.
func laneByLane(sum func(codes []byte, lane int, query *byte) int32) sieve {
	return func(groups *byte, rows, codeBytes int, query *byte, weights, sieved *float32) (passed uint32) {
		w, out := (*Weights)(unsafe.Pointer(weights)), (*Sieved)(unsafe.Pointer(sieved))
		clear(out.Passed[:])
		for row := range rows {
			group, lane := at(groups, row/GroupRows*(GroupHeadBytes+GroupRows*codeBytes)), row%GroupRows
			head := (*GroupHead)(unsafe.Pointer(group))
			norm, factors := head.Norms[lane], head.Factors[lane]
			dot := float32(float32(sum(unsafe.Slice(at(group, GroupHeadBytes), GroupRows*codeBytes), lane, query)-w.Offset) * w.Dot)
			bound := fma(norm, fma(w.Square, norm, w.Norm), w.Constant)
			bound = fma(math.Float32frombits(factors>>16<<16), dot, bound)
			bound = fma(math.Float32frombits(factors<<16), w.Error, bound)
			if out.Bounds[row] = bound; !(bound > w.Limit) {
				out.Passed[row/GroupRows] |= 1 << lane
				passed |= 1 << lane
			}
		}
		return passed
	}
}

func sumBytes(codes []byte, lane int, query *byte) (sum int32) {
	rows, levels := unsafe.Slice((*uint32)(unsafe.Pointer(&codes[0])), len(codes)/4), unsafe.Slice(query, len(codes)/GroupRows)
	for i := 0; i < len(levels); i += 4 {
		x, q := rows[i/4*GroupRows+lane], binary.NativeEndian.Uint32(levels[i:])
		sum += int32(int8(q))*int32(byte(x)) + int32(int8(q>>8))*int32(byte(x>>8)) + int32(int8(q>>16))*int32(byte(x>>16)) + int32(int8(q>>24))*int32(x>>24)
	}
	return sum
}

func sumNibbles(codes []byte, lane int, query *byte) (sum int32) {
	tables := unsafe.Slice(query, len(codes))
	for start := 0; start < len(codes); start += GroupRows {
		code := int(codes[start+NibblePlace(lane)])
		sum += int32(tables[start+code&15]) + int32(tables[start+16+code>>4])
	}
	return sum
}
