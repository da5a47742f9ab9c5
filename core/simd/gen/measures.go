package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type instructionSet struct {
	name   string
	bytes  int
	vector func() reg.VecVirtual
}

var (
	avx2   = instructionSet{"AVX2", 32, build.YMM}
	avx512 = instructionSet{"AVX512", 64, build.ZMM}
)

// operands are what one vector of one row is scored with.
type operands struct {
	set               instructionSet
	sum, query, scale reg.VecVirtual
	ones              reg.VecVirtual // sixteen 16-bit ones, for AVX2's byte products
	row               operand.Op
}

// A measure says how a vector of a row is added to the row's sum.
type measure struct {
	name            string
	scaled, negated bool
	accumulate      func(o operands)
}

func inRegister(o operands) reg.VecVirtual {
	if loaded, isLoaded := o.row.(reg.VecVirtual); isLoaded {
		return loaded
	}
	row := o.set.vector()
	build.VMOVUPS(o.row, row)
	return row
}

var floatMeasures = []measure{
	{name: "l2", accumulate: func(o operands) {
		difference := o.set.vector()
		build.VSUBPS(o.row, o.query, difference)
		build.VFMADD231PS(difference, difference, o.sum)
	}},
	{name: "scaledL2", scaled: true, accumulate: func(o operands) {
		difference := inRegister(o)
		build.VFNMADD213PS(o.query, o.scale, difference)
		build.VFMADD231PS(difference, difference, o.sum)
	}},
	{name: "negDot", negated: true, accumulate: func(o operands) {
		build.VFMADD231PS(o.row, o.query, o.sum)
	}},
}

var codeMeasures = []measure{
	{name: "l2", accumulate: func(o operands) {
		difference := o.set.vector()
		build.VPSUBB(o.row, o.query, difference)
		build.VPABSB(difference, difference)
		addByteProducts(o, difference, difference)
	}},
	{name: "negDot", negated: true, accumulate: func(o operands) {
		row := inRegister(o)
		addByteProducts(o, row, o.query)
	}},
}

// addByteProducts may overwrite unsigned. Codes stop at 127, so the 16-bit
// sums of VPMADDUBSW never saturate.
func addByteProducts(o operands, unsigned, signed reg.VecVirtual) {
	if o.set.bytes == cacheLine {
		build.VPDPBUSD(signed, unsigned, o.sum)
		return
	}
	build.VPMADDUBSW(signed, unsigned, unsigned)
	build.VPMADDWD(o.ones, unsigned, unsigned)
	build.VPADDD(unsigned, o.sum, o.sum)
}
