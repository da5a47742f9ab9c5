package main

import (
	"fmt"
	"strings"
)

// This file writes the arm64 kernels. avo has no arm64, and Go's assembler lacks most
// NEON arithmetic, so those instructions are encoded here and named in a comment.

// A neon collects the text of the assembly.
type neon struct{ strings.Builder }

func (n *neon) line(format string, operands ...any) { fmt.Fprintf(n, "\t"+format+"\n", operands...) }

func (n *neon) label(name string) { fmt.Fprintf(n, "%s:\n", name) }

// encodings have zeros for the registers. The arrangement is that of the result.
var encodings = map[string]uint32{
	"fadd.4s": 0x4E20D400, "fsub.4s": 0x4EA0D400, "faddp.4s": 0x6E20D400, "fmla.4s": 0x4E20CC00, "fmls.4s": 0x4EA0CC00,
	"fcvtl.4s": 0x0E217800, "fcvtl2.4s": 0x4E217800, "scvtf.4s": 0x4E21D800,
	"uxtl.8h": 0x2F08A400, "uxtl2.8h": 0x6F08A400, "sxtl.8h": 0x0F08A400, "sxtl2.8h": 0x4F08A400, "sxtl.4s": 0x0F10A400, "sxtl2.4s": 0x4F10A400,
	"sub.16b": 0x6E208400, "add.16b": 0x4E208400, "add.4s": 0x4EA08400, "addv.4s": 0x4EB1B800,
	"smull.8h": 0x0E20C000, "smlal2.8h": 0x4E208000, "sadalp.4s": 0x4E606800, "uaddlp.8h": 0x6E202800,
	"and.16b": 0x4E201C00, "eor.16b": 0x6E201C00, "ushr4.16b": 0x6F0C0400, "cnt.16b": 0x4E205800, "tbl.16b": 0x4E000000,
}

// op takes the numbers of its registers, the result first.
func (n *neon) op(name string, registers ...int) {
	word, known := encodings[name]
	if !known {
		panic(name)
	}
	for i, register := range registers {
		word |= uint32(register) << [...]int{0, 5, 16}[i]
	}
	n.line("WORD $0x%08X // %s %v", word, name, registers)
}

// The vector registers, by the first of each run.
const (
	vSums   = 0
	vRow    = 4
	vQuery  = 8
	vParts  = 12
	vSpare  = 16
	vScale  = 22
	vNibble = 23
	vLevels = 24
)

// loadQuery loads the next line of the query, at R9, into four vectors.
func (n *neon) loadQuery(first int) {
	n.line("VLD1.P 64(R9), [V%d.B16, V%d.B16, V%d.B16, V%d.B16]", first, first+1, first+2, first+3)
}

// A neonKernel says how a line of a row, which has been loaded, is added to the sums, and how those become the score in F0.
type neonKernel struct {
	name             string
	begin, line, end func(n *neon)
}

// score emits a simd.kernel. It takes one row at a time, since NEON's loads leave no gain in sharing them.
func (n *neon) score(k neonKernel) {
	fmt.Fprintf(n, "\nTEXT ·%sNEON(SB), NOSPLIT, $0-64\n", k.name)
	// The arguments go to R0 to R7. R8 is the slot, R9 the place in the query, R10 the
	// place in the row, R11 that in the row being prefetched, and R12 the row's end.
	for i, name := range []string{"query", "rows", "scales", "stride", "slots", "count", "ahead", "scores"} {
		n.line("MOVD %s+%d(FP), R%d", name, 8*i, i)
	}
	n.label("row")
	n.line("SUB $1, R5")
	n.line("CMP R5, R6")
	n.line("CSEL GT, R5, R6, R11")
	n.line("MOVWU (R4)(R11<<2), R11")
	n.line("MADD R3, R1, R11, R11")
	n.line("MOVWU.P 4(R4), R8")
	n.line("MADD R3, R1, R8, R10")
	n.line("ADD R3, R10, R12")
	n.line("MOVD R0, R9")
	for i := range 4 {
		n.op("eor.16b", vSums+i, vSums+i, vSums+i)
	}
	if k.begin != nil {
		k.begin(n)
	}
	n.label("line")
	n.line("PRFM (R11), PLDL1KEEP")
	n.line("ADD $64, R11")
	n.line("VLD1.P 64(R10), [V4.B16, V5.B16, V6.B16, V7.B16]")
	k.line(n)
	n.line("CMP R12, R10")
	n.line("BLO line")
	k.end(n)
	n.line("FMOVS.P F0, 4(R7)")
	n.line("CBNZ R5, row")
	n.line("RET")
}

func (n *neon) negate() {
	n.line("FMOVS ZR, F1")
	n.line("FSUBS F0, F1, F0")
}

// widenings turn the part-th sixteen values of a line into floats, and return the first of their four vectors.
var widenings = []struct {
	name  string
	parts int
	widen func(n *neon, part int) int
}{
	{"Float32", 1, func(*neon, int) int { return vRow }},
	{"Float16", 2, func(n *neon, part int) int {
		for i := range 4 {
			n.op([]string{"fcvtl.4s", "fcvtl2.4s"}[i%2], vSpare+i, vRow+2*part+i/2)
		}
		return vSpare
	}},
	{"Uint8", 4, widenBytes("uxtl")},
	{"Int8", 4, widenBytes("sxtl")},
}

func widenBytes(extend string) func(n *neon, part int) int {
	return func(n *neon, part int) int {
		n.op(extend+".8h", vSpare+4, vRow+part)
		n.op(extend+"2.8h", vSpare+5, vRow+part)
		for i := range 4 {
			n.op([]string{"sxtl.4s", "sxtl2.4s"}[i%2], vSpare+i, vSpare+4+i/2)
			n.op("scvtf.4s", vSpare+i, vSpare+i)
		}
		return vSpare
	}
}

func valueKernels() (kernels []neonKernel) {
	for _, w := range widenings {
		for _, m := range floatMeasures {
			k := neonKernel{name: m.name + w.name}
			if m.scaled {
				k.begin = func(n *neon) {
					n.line("ADD R8<<2, R2, R8")
					n.line("VLD1R (R8), [V%d.S4]", vScale)
				}
			}
			k.line = func(n *neon) {
				for part := range w.parts {
					n.loadQuery(vQuery)
					floats := w.widen(n, part)
					for i := range 4 {
						other := vQuery + i
						switch {
						case m.negated:
							other = floats + i
						case m.scaled:
							n.op("fmls.4s", vQuery+i, vScale, floats+i)
						default:
							n.op("fsub.4s", vQuery+i, vQuery+i, floats+i)
						}
						n.op("fmla.4s", vSums+i, vQuery+i, other)
					}
				}
			}
			k.end = func(n *neon) { // in the order of simd.sumLanes
				n.op("fadd.4s", 0, 0, 2)
				n.op("fadd.4s", 1, 1, 3)
				n.op("faddp.4s", 0, 0, 1)
				n.op("faddp.4s", 0, 0, 0)
				n.op("faddp.4s", 0, 0, 0)
				if m.negated {
					n.negate()
				}
			}
			kernels = append(kernels, k)
		}
	}
	return kernels
}

func (n *neon) totalOfIntegers() {
	n.op("add.4s", 0, 0, 2)
	n.op("add.4s", 1, 1, 3)
	n.op("add.4s", 0, 0, 1)
	n.op("addv.4s", 0, 0)
	n.op("scvtf.4s", 0, 0)
}

func codeKernels() (kernels []neonKernel) {
	for _, m := range codeMeasures {
		// meet adds the next line of the query and four vectors of codes to the sums.
		meet := func(n *neon, codes int) {
			n.loadQuery(vQuery)
			for i := range 4 {
				other := codes + i
				if !m.negated {
					other = vQuery + i
					n.op("sub.16b", other, other, codes+i)
				}
				n.op("smull.8h", vParts+i, vQuery+i, other)
				n.op("smlal2.8h", vParts+i, vQuery+i, other)
				n.op("sadalp.4s", vSums+i, vParts+i)
			}
		}
		end := func(n *neon) {
			n.totalOfIntegers()
			if m.negated {
				n.negate()
			}
		}
		loadLevels := func(n *neon) {
			n.line("VLD1 (R2), [V%d.B16]", vLevels)
			n.line("VMOVI $15, V%d.B16", vNibble)
		}
		kernels = append(kernels,
			neonKernel{m.name + "Bytes", nil, func(n *neon) { meet(n, vRow) }, end},
			neonKernel{m.name + "Nibbles", loadLevels, func(n *neon) {
				for i := range 4 {
					n.op("ushr4.16b", vSpare+i, vRow+i)
					n.op("and.16b", vRow+i, vRow+i, vNibble)
					n.op("tbl.16b", vSpare+i, vLevels, vSpare+i)
					n.op("tbl.16b", vRow+i, vLevels, vRow+i)
				}
				meet(n, vRow)
				meet(n, vSpare)
			}, end},
		)
	}
	return kernels
}

var bitKernel = neonKernel{name: "estimateBits", line: func(n *neon) {
	n.loadQuery(vQuery)
	n.loadQuery(vParts)
	n.loadQuery(vSpare)
	n.line("ADD $64, R9")
	for i := range 4 {
		n.op("eor.16b", vRow+i, vRow+i, vQuery+i)
		for _, plane := range []int{vParts + i, vSpare + i} {
			n.op("and.16b", plane, plane, vRow+i)
			n.op("cnt.16b", plane, plane)
			if i > 0 {
				n.op("add.16b", plane-i, plane-i, plane)
			}
		}
	}
	n.op("add.16b", vParts, vParts, vSpare)
	n.op("add.16b", vParts, vParts, vSpare)
	n.op("uaddlp.8h", vParts, vParts)
	n.op("sadalp.4s", vSums, vParts)
}, end: func(n *neon) { // the formula of simd.BitWeights
	n.totalOfIntegers()
	for i := range 4 {
		n.line("FMOVS %d(R9), F%d", 4*i, 4+i)
	}
	for _, instruction := range []string{
		"FMOVS -8(R10), F1", "FMOVS -4(R10), F2", "FMULS F5, F1", "FADDS F4, F1", "FMULS F7, F0", "FADDS F6, F0", "FMULS F2, F0", "FADDS F1, F0",
	} {
		n.line("%s", instruction)
	}
}}

const neonPrefetch = `
TEXT ·prefetchRowsNEON(SB), NOSPLIT, $0-32
	MOVD rows+0(FP), R0
	MOVD stride+8(FP), R1
	MOVD slots+16(FP), R2
	MOVD count+24(FP), R3
row:
	MOVWU.P 4(R2), R4
	MADD R1, R0, R4, R4
	ADD R1, R4, R5
line:
	PRFM (R4), PLDL1KEEP
	ADD $64, R4
	CMP R5, R4
	BLO line
	SUB $1, R3
	CBNZ R3, row
	RET
`

// neonFiles are the assembly and its declarations.
func neonFiles() (assembly, declarations string) {
	const header = "// Code generated by gen/neon.go. DO NOT EDIT.\n\n//go:build !race\n\n"
	var n neon
	declarations = header + "package simd\n\n//go:noescape\nfunc prefetchRowsNEON(rows *byte, stride int, slots *uint32, count int)\n"
	kernels := append(valueKernels(), codeKernels()...)
	kernels = append(kernels, bitKernel)
	for _, k := range kernels {
		n.score(k)
		declarations += "\n//go:noescape\nfunc " + k.name + "NEON" + strings.TrimPrefix(kernelSignature, "func") + "\n"
	}
	return header + "#include \"textflag.h\"\n" + neonPrefetch + n.String(), declarations
}
