package quant

import (
	"encoding/binary"
	"math"
	"unsafe"

	"annpar/core/simd"
)

// A Coder is how residuals, the differences between vectors and their centres, are coded in groups.
// Each code comes with its error, so a scan can bound a score, and rerank only what might be a result.
type Coder struct {
	Coding simd.Coding
	Width  int // of a padded vector
	// The rest is for Nibbles.
	Rotation Rotation
	Words    simd.Words
	reach    float32 // the largest product of a word with values within ±1
}

// NewByteCoder codes each value in a byte. Its bounds always hold.
func NewByteCoder(width int) Coder { return Coder{Coding: simd.Bytes, Width: width} }

// NewProductCoder codes each pair of values in a nibble. Its bounds hold with a chosen probability.
func NewProductCoder(width int, words simd.Words) Coder {
	c := Coder{Coding: simd.Nibbles, Width: width, Rotation: NewRotation(width), Words: words}
	for i, x := range words.X {
		c.reach = max(c.reach, max(x, -x)+max(words.Y[i], -words.Y[i]))
	}
	return c
}

// CodeBytes is the size of one code.
func (c *Coder) CodeBytes() int {
	if c.Coding == simd.Nibbles {
		return c.Width / 4
	}
	return c.Width
}

// GroupBytes is the size of a group.
func (c *Coder) GroupBytes() int { return simd.GroupHeadBytes + simd.GroupRows*c.CodeBytes() }

// Rounding is more than the share of a score that float32 arithmetic can lose.
func (c *Coder) Rounding() float64 { return 0x1p-22 * float64(c.Width/simd.LineFloats+16) }

// An Encoder is one thread's use of a coder.
type Encoder struct {
	*Coder
	residual []float32
	code     []byte
}

// NewEncoder makes an encoder.
func (c *Coder) NewEncoder() *Encoder {
	return &Encoder{Coder: c, residual: make([]float32, c.Width), code: make([]byte, c.Width)}
}

// byteZero is the byte that stands for 0.
const byteZero = (simd.MaxCode + 1) / 2

// bfloat16Above is the bits of the least bfloat16 at or above x.
func bfloat16Above(x float64) uint32 { return (math.Float32bits(float32(x)) + 0xFFFF) >> 16 }

func headOf(group []byte) *simd.GroupHead {
	return (*simd.GroupHead)(unsafe.Pointer(&group[:simd.GroupHeadBytes][0]))
}

// Encode writes a slot, and the code of scale·vector − centre, to a lane of a group.
func (e *Encoder) Encode(group []byte, lane int, slot uint32, vector, centre []float32, scale float32) {
	var length, codeScale, codeError float64
	codes := group[simd.GroupHeadBytes:]
	if e.Coding == simd.Nibbles {
		length, codeScale, codeError = e.encodeNibbles(vector, centre, scale)
		for i := range e.CodeBytes() {
			codes[i*simd.GroupRows+simd.NibblePlace(lane)] = e.code[2*i] | e.code[2*i+1]<<4
		}
	} else {
		length, codeScale, codeError = e.encodeBytes(vector, centre, scale)
		for i := 0; i < e.Width; i += 4 {
			// This adds byteZero to four signed bytes at once. Flipping a sign bit adds 128, so no byte borrows from the next.
			const signBits, eachByte = 0x80808080, 0x01010101
			signed := binary.LittleEndian.Uint32(e.code[i:])
			unsigned := (signed ^ signBits) - eachByte*byteZero
			binary.LittleEndian.PutUint32(codes[i*simd.GroupRows+4*lane:], unsigned)
		}
	}
	head := headOf(group)
	head.Slots[lane] = slot
	head.Norms[lane] = float32(length)
	head.Factors[lane] = bfloat16Above(codeScale)<<16 | bfloat16Above(codeError)
}

// encodeBytes rounds the residual to signed multiples of a step. The step is a bfloat16, so that the head holds it exactly.
func (e *Encoder) encodeBytes(vector, centre []float32, scale float32) (length, codeScale, codeError float64) {
	length, largest := simd.Subtract(vector, centre, scale, e.residual)
	leastStep := max(float64(largest)/(byteZero-1), minStep)
	step := math.Float32frombits(bfloat16Above(leastStep) << 16)
	loss := simd.Encode(e.residual, simd.Zeros[:], 1, 1/step, -byteZero, simd.MaxCode, e.code)
	return length, float64(step), float64(step) * math.Sqrt(float64(loss))
}

// Copy copies a lane of one group to a lane of another.
func (c *Coder) Copy(to []byte, toLane int, from []byte, fromLane int) {
	toHead, fromHead := headOf(to), headOf(from)
	toHead.Slots[toLane] = fromHead.Slots[fromLane]
	toHead.Norms[toLane] = fromHead.Norms[fromLane]
	toHead.Factors[toLane] = fromHead.Factors[fromLane]

	to = to[simd.GroupHeadBytes:c.GroupBytes()]
	from = from[simd.GroupHeadBytes:]
	if c.Coding == simd.Nibbles {
		toLane, fromLane = simd.NibblePlace(toLane), simd.NibblePlace(fromLane)
		for start := 0; start < len(to); start += simd.GroupRows {
			to[start+toLane] = from[start+fromLane]
		}
		return
	}
	for start := 0; start < len(to); start += 4 * simd.GroupRows {
		*(*[4]byte)(to[start+4*toLane:]) = [4]byte(from[start+4*fromLane:])
	}
}
