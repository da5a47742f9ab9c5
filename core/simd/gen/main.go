// Command gen writes the amd64 and arm64 kernels of package simd. It is a module of its
// own so that avo is no dependency of the library.
package main

import (
	"os"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const cacheLine = 64

func main() {
	build.ConstraintExpr("!race")
	for _, set := range []instructionSet{avx2, avx512} {
		for _, l := range valueLayouts {
			for _, m := range floatMeasures {
				scoreKernel(set, l, m)
			}
		}
		for _, l := range []layout{byteLayout, nibbleLayout} {
			for _, m := range codeMeasures {
				scoreKernel(set, l, m)
			}
		}
		scoreKernel(set, bitLayout, measure{name: "estimate"})
	}
	encodeKernel()
	gatherKernel()
	prefetchKernel()
	admitKernel()
	mergeKernel()
	sieveKernel("sieveBytesAVX2", sumBytes)
	sieveKernel("sieveNibblesAVX2", sumNibbles)
	subtractKernel()
	hadamardKernel()
	foldKernel()
	packBitsKernel()
	nearestWordsKernel()
	tabulateKernel()
	build.Generate()
	assembly, declarations := neonFiles()
	writeFile("../kernels_arm64.s", assembly)
	writeFile("../kernels_arm64.go", declarations)
}

func writeFile(path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		panic(err)
	}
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

// variable is one that package simd declares.
func variable(name string) operand.Mem {
	return operand.NewDataAddr(operand.Symbol{Name: "·" + name}, 0)
}

func addressOf(place operand.Mem) reg.GPVirtual {
	r := build.GP64()
	build.LEAQ(place, r)
	return r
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
