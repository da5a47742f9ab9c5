package simd

import (
	"encoding/binary"
	"math"
)

// An Element is a type that values are stored in.
type Element int32

const (
	Float32 Element = iota
	Float16
	Uint8
	Int8
	ElementCount
)

// Size is in bytes.
func (e Element) Size() int { return [...]int{4, 2, 1, 1}[e] }

// Widen converts a row of any element but Float32 to as many floats.
func (e Element) Widen(row []byte, out []float32) {
	switch row = row[:len(out)*e.Size()]; e {
	case Float16:
		for i := range out {
			out[i] = fromHalf(binary.NativeEndian.Uint16(row[2*i:]))
		}
	case Uint8:
		for i, x := range row {
			out[i] = float32(x)
		}
	case Int8:
		for i, x := range row {
			out[i] = float32(int8(x))
		}
	}
}

// Narrow converts values to such a row, and returns how many it got through: a float16 is rounded, but
// must not overflow, and an integer must be exact.
func (e Element) Narrow(values []float32, row []byte) int {
	for i, x := range values {
		switch e {
		case Float16:
			if !(x > -halfOverflow && x < halfOverflow) {
				return i
			}
			binary.NativeEndian.PutUint16(row[2*i:], toHalf(x))
		default:
			if row[i] = byte(int32(x)); e == Uint8 && float32(row[i]) != x || e == Int8 && float32(int8(row[i])) != x {
				return i
			}
		}
	}
	return len(values)
}

const (
	halfOverflow = 65520 // the least that rounds to infinity
	// halfBias is the difference between the exponents' biases, in the place of a float32's.
	halfBias = (127 - 15) << 23
)

func fromHalf(h uint16) float32 {
	sign, size := uint32(h&0x8000)<<16, uint32(h&0x7FFF)
	switch {
	case size < 0x0400:
		size = math.Float32bits(float32(size) * 0x1p-24)
	case size < 0x7C00:
		size = size<<13 + halfBias
	default:
		size = size<<13 | 0xFF<<23
	}
	return math.Float32frombits(sign | size)
}

// toHalf rounds to the nearest, and a tie to the even one.
func toHalf(x float32) uint16 {
	sign, size := uint16(math.Float32bits(x)>>16&0x8000), math.Float32bits(x)&^(1<<31)
	if tiny := math.Float32frombits(size); tiny < 0x1p-14 {
		return sign | uint16(math.RoundToEven(float64(tiny)*0x1p24))
	}
	return sign | uint16((size-halfBias+0x0FFF+size>>13&1)>>13)
}
