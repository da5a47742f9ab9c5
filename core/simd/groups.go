package simd

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// GroupRows is how many rows are interleaved in a group, so that a lane of a vector stands for a row.
const GroupRows = 32

// A GroupHead comes before a group's codes. It has the slot of each row, and the length of its residual.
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
	// Bytes are codes up to MaxCode, stored as four of each row in turn. The query is as many signed bytes.
	Bytes Coding = iota
	// Nibbles are stored as a byte of each row in turn. The query is a table of 16 bytes up to MaxEntry for each nibble.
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

// Sieve bounds the scores of the first rows of some whole groups, and reports whether any may have passed.
// There is at least one row. codeBytes is the size of a row's code, and a multiple of 4.
func Sieve(coding Coding, groups *byte, rows, codeBytes int, query *byte, weights *Weights, out *Sieved) bool {
	return active.sieve[coding](groups, rows, codeBytes, query, &weights.Constant, &out.Bounds[0]) != 0
}

// laneByLane makes a portable sieve. It touches only the rows asked for, so the race detector lets a writer fill the others.
func laneByLane(sum func(codes []byte, lane int, query *byte) int32) sieve {
	return func(groups *byte, rows, codeBytes int, query *byte, weights, sieved *float32) (passed uint32) {
		w := (*Weights)(unsafe.Pointer(weights))
		out := (*Sieved)(unsafe.Pointer(sieved))
		clear(out.Passed[:])
		groupBytes := GroupHeadBytes + GroupRows*codeBytes
		for row := range rows {
			group := at(groups, row/GroupRows*groupBytes)
			lane := row % GroupRows
			head := (*GroupHead)(unsafe.Pointer(group))
			codes := unsafe.Slice(at(group, GroupHeadBytes), GroupRows*codeBytes)

			norm := head.Norms[lane]
			codeScale := math.Float32frombits(head.Factors[lane] >> 16 << 16)
			codeError := math.Float32frombits(head.Factors[lane] << 16)
			dot := float32(float32(sum(codes, lane, query)-w.Offset) * w.Dot)
			bound := fma(norm, fma(w.Square, norm, w.Norm), w.Constant)
			bound = fma(codeScale, dot, bound)
			bound = fma(codeError, w.Error, bound)
			out.Bounds[row] = bound
			if !(bound > w.Limit) { // A NaN bounds nothing, and so passes.
				out.Passed[row/GroupRows] |= 1 << lane
				passed |= 1 << lane
			}
		}
		return passed
	}
}

// sumBytes is the dot product of a lane's unsigned bytes with the query's signed ones.
func sumBytes(codes []byte, lane int, query *byte) (sum int32) {
	words := unsafe.Slice((*uint32)(unsafe.Pointer(&codes[0])), len(codes)/4)
	levels := unsafe.Slice(query, len(codes)/GroupRows)
	for i := 0; i < len(levels); i += 4 {
		x := words[i/4*GroupRows+lane]
		q := binary.NativeEndian.Uint32(levels[i:])
		sum += int32(int8(q)) * int32(byte(x))
		sum += int32(int8(q>>8)) * int32(byte(x>>8))
		sum += int32(int8(q>>16)) * int32(byte(x>>16))
		sum += int32(int8(q>>24)) * int32(byte(x>>24))
	}
	return sum
}

// sumNibbles looks each of a lane's nibbles up in the query's table for it, and adds up the entries.
func sumNibbles(codes []byte, lane int, query *byte) (sum int32) {
	tables := unsafe.Slice(query, len(codes))
	for start := 0; start < len(codes); start += GroupRows {
		code := int(codes[start+NibblePlace(lane)])
		low, high := code&15, code>>4
		sum += int32(tables[start+low]) + int32(tables[start+16+high])
	}
	return sum
}
