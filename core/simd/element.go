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
	row = row[:len(out)*e.Size()]
	switch e {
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

// Narrow is the inverse of Widen. It stops at a value that the element cannot hold, and returns how many
// it has converted. A float16 is rounded but must not overflow, and an integer must be exact.
func (e Element) Narrow(values []float32, row []byte) int {
	for i, x := range values {
		var fits bool
		switch e {
		case Float16:
			fits = x > -halfOverflow && x < halfOverflow
			if fits {
				binary.NativeEndian.PutUint16(row[2*i:], toHalf(x))
			}
		case Uint8:
			row[i] = byte(int32(x))
			fits = float32(row[i]) == x
		case Int8:
			row[i] = byte(int32(x))
			fits = float32(int8(row[i])) == x
		}
		if !fits {
			return i
		}
	}
	return len(values)
}

const (
	halfOverflow = 65520 // the least that rounds to infinity
	// halfBias is the difference between the exponents' biases, in the place of a float32's.
	halfBias = (127 - 15) << 23
	// A float32 has so many more bits of mantissa than a float16.
	extraBits = 13

	// These are bit patterns.
	halfSignBit     = 0x8000
	halfLeastNormal = 0x0400
	halfInfinity    = 0x7C00
	floatSignBit    = 1 << 31
	floatInfinity   = 0xFF << 23
)

func fromHalf(h uint16) float32 {
	sign := uint32(h&halfSignBit) << 16
	size := uint32(h &^ halfSignBit)
	switch {
	case size < halfLeastNormal:
		size = math.Float32bits(float32(size) * 0x1p-24)
	case size < halfInfinity:
		size = size<<extraBits + halfBias
	default:
		size = size<<extraBits | floatInfinity
	}
	return math.Float32frombits(sign | size)
}

// toHalf rounds to the nearest, and a tie to the even one.
func toHalf(x float32) uint16 {
	raw := math.Float32bits(x)
	sign := uint16(raw>>16) & halfSignBit
	size := raw &^ floatSignBit
	magnitude := math.Float32frombits(size)
	if magnitude < 0x1p-14 { // A subnormal float16 is a multiple of 2⁻²⁴.
		return sign | uint16(math.RoundToEven(float64(magnitude)*0x1p24))
	}
	// Adding just under half of the last place rounds a tie down. An odd last bit tips it up.
	const underHalf = 1<<(extraBits-1) - 1
	lastBit := (size >> extraBits) & 1
	return sign | uint16((size-halfBias+underHalf+lastBit)>>extraBits)
}
