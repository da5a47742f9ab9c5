package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The functions here each emit a few AVX2 instructions. Most return the register that holds their result.

// notGreater is a predicate of VCMPPS.
const notGreater = 0x1A

func address(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

func zeroVector() reg.VecVirtual {
	v := build.YMM()
	build.VXORPS(v, v, v)
	return v
}

func loadVector(from operand.Mem) reg.VecVirtual {
	v := build.YMM()
	build.VMOVUPS(from, v)
	return v
}

func broadcast(from operand.Mem) reg.VecVirtual {
	v := build.YMM()
	build.VBROADCASTSS(from, v)
	return v
}

// repeated has a word in every lane.
func repeated(word uint32) reg.VecVirtual {
	r := build.GP64()
	build.MOVL(operand.U32(word), r.As32())
	return everywhere(r)
}

// fromBytes has a byte in each lane, the lowest first.
func fromBytes(bytes uint64) reg.VecVirtual {
	r := build.GP64()
	v := build.YMM()
	build.MOVQ(operand.U64(bytes), r)
	build.VMOVQ(r, v.AsX())
	build.VPMOVZXBD(v.AsX(), v)
	return v
}

// partners swaps each lane with the one 1, 2 or 4 places away.
func partners(v reg.VecVirtual, span int) reg.VecVirtual {
	swapped := build.YMM()
	if span == 4 {
		build.VPERM2F128(operand.U8(1), v, v, swapped)
	} else {
		orders := map[int]operand.U8{1: 0b10_11_00_01, 2: 0b01_00_11_10}
		build.VPERMILPS(orders[span], v, swapped)
	}
	return swapped
}

// reduce leaves the combination of all lanes in each.
func reduce(v reg.VecVirtual, combine func(...operand.Op)) {
	for span := 1; span < 8; span *= 2 {
		combine(partners(v, span), v, v)
	}
}

// everywhere has the low half of a register in every lane.
func everywhere(r reg.GPVirtual) reg.VecVirtual {
	v := build.YMM()
	build.VMOVD(r.As32(), v.AsX())
	build.VPBROADCASTD(v.AsX(), v)
	return v
}
