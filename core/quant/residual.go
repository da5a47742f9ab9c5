package quant

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"annpar/core/simd"
)

// A Coder is how residuals, the differences between vectors and their centres, are coded in groups.
// Each code comes with its error, so a scan can bound a score, and rescore only what might be a result.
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
	return &Encoder{c, make([]float32, c.Width), make([]byte, c.Width)}
}

// byteZero is the byte that stands for 0.
const byteZero = (simd.MaxCode + 1) / 2

// upward is the bfloat16 at or above x.
func upward(x float64) uint32 { return (math.Float32bits(float32(x)) + 0xFFFF) >> 16 }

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
			signed := binary.LittleEndian.Uint32(e.code[i:])
			binary.LittleEndian.PutUint32(codes[i*simd.GroupRows+4*lane:], signed^0x80808080-0x01010101*byteZero)
		}
	}
	head := headOf(group)
	head.Slots[lane], head.Norms[lane], head.Factors[lane] = slot, float32(length), upward(codeScale)<<16|upward(codeError)
}

func (e *Encoder) encodeBytes(vector, centre []float32, scale float32) (length, codeScale, codeError float64) {
	length, largest := simd.Subtract(vector, centre, scale, e.residual)
	step := math.Float32frombits(upward(max(float64(largest)/(byteZero-1), minStep)) << 16)
	loss := simd.Encode(e.residual, simd.Zeros[:], 1, 1/step, -byteZero, simd.MaxCode, e.code)
	return length, float64(step), float64(step) * math.Sqrt(float64(loss))
}

// Copy copies a lane of one group to a lane of another.
func (c *Coder) Copy(to []byte, toLane int, from []byte, fromLane int) {
	a, b := headOf(to), headOf(from)
	a.Slots[toLane], a.Norms[toLane], a.Factors[toLane] = b.Slots[fromLane], b.Norms[fromLane], b.Factors[fromLane]
	to, from = to[simd.GroupHeadBytes:c.GroupBytes()], from[simd.GroupHeadBytes:]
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

// An Estimator bounds the product of a vector, of some Length, with a coded residual. That is at most
//
//	scale·(sum − Offset)·Step + error·Spread + norm·Blur
type Estimator struct {
	Length, Step, Spread, Blur float64
	Offset                     int32
}

// Distances are the weights that bound the squared distance between the vector and a residual.
func (c *Coder) Distances(e Estimator) simd.Weights {
	kept := 1 - c.Rounding()
	e.Step, e.Spread, e.Blur = 2*e.Step, 2*e.Spread, 2*e.Blur
	w := c.Products(e, e.Length*e.Length*kept)
	w.Square = float32(kept)
	return w
}

// Products are the weights that bound a constant less the product.
func (c *Coder) Products(e Estimator, constant float64) simd.Weights {
	const underflow = 0x1p-120
	if e.Length*e.Length > math.MaxFloat32/512 { // the sum could overflow, so it bounds nothing
		constant = math.Inf(-1)
	}
	return simd.Weights{
		Constant: float32(constant - underflow), Norm: float32(-e.Blur - 2*e.Length*c.Rounding()),
		Dot: float32(-e.Step), Error: float32(-e.Spread), Offset: e.Offset,
	}
}

// A Sight is a query in the form that a sieve reads.
type Sight struct {
	Levels   []byte
	residual []float32
}

func (s *Sight) resize(width, levels int) {
	s.residual, s.Levels = slices.Grow(s.residual[:0], width)[:width], slices.Grow(s.Levels[:0], levels)[:levels]
}

// AimBytes readies the sight for vector − centre.
func (s *Sight) AimBytes(vector, centre []float32) Estimator {
	s.resize(len(vector), len(vector))
	length, largest := simd.Subtract(vector, centre, 1, s.residual)
	step := max(largest/simd.MaxCode, minStep)
	lost := float64(step) * math.Sqrt(float64(simd.Encode(s.residual, simd.Zeros[:], 1, 1/step, -simd.MaxCode, simd.MaxCode, s.Levels)))
	sum := -128 * len(vector)
	for i := 0; i < len(s.Levels); i += 8 { // eight at a time, each made unsigned
		const lowBytes = 0x00FF00FF00FF00FF
		word := binary.LittleEndian.Uint64(s.Levels[i:]) ^ 0x8080808080808080
		sum += int((word&lowBytes + word>>8&lowBytes) * 0x0001000100010001 >> 48)
	}
	return Estimator{Length: length, Step: float64(step), Offset: int32(byteZero * sum), Spread: length + lost, Blur: lost}
}
