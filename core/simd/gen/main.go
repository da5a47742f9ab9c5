// Command gen writes the amd64 kernels of package simd. It is a module of its
// own so that avo is no dependency of the library.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const cacheLine = 64

func main() {
	build.ConstraintExpr("!race")
	for _, set := range []instructionSet{avx2, avx512} {
		for _, m := range measures {
			scoreKernel(set, m)
		}
	}
	encodeKernel()
	gatherKernel("gatherBMI2", false)
	gatherKernel("gatherOwnBMI2", true)
	prefetchKernel()
	sieveKernel("sieveBytesAVX2", sumBytes)
	sieveKernel("sieveNibblesAVX2", sumNibbles)
	subtractKernel()
	hadamardKernel()
	nearestWordsKernel()
	tabulateKernel()
	build.Generate()
}

// param loads an integer or pointer argument into a fresh register.
func param(name string) reg.GPVirtual {
	r := build.GP64()
	build.Load(build.Param(name), r)
	return r
}

// paramAddress is an argument's place on the stack, for when registers are short.
func paramAddress(name string) operand.Mem {
	resolved, err := build.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

func zeroed() reg.GPVirtual {
	r := build.GP64()
	build.XORL(r.As32(), r.As32())
	return r
}

func label(name string) operand.LabelRef { return operand.LabelRef(name) }

func element(base, index reg.Register, size uint8) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: size}
}
