package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// groupRows is how many rows share each load of the query.
const groupRows = 4

const kernelSignature = "func(query, rows *byte, scales *float32, stride int, slots *uint32, count, ahead int, scores *float32)"

// A scorer emits the kernel for one instruction set, layout and measure.
type scorer struct {
	set     instructionSet
	layout  layout
	measure measure
	query   reg.GPVirtual
	index   reg.GPVirtual // of the next slot to score
	line    func(query operand.Mem, rows []rowLine)
}

// scoreKernel emits a simd.kernel. Rows are scored four at a time while the
// rows `ahead` places later are prefetched. A last, partial group overlaps the
// one before it, so only lists of under four rows need the single-row loop.
func scoreKernel(set instructionSet, l layout, m measure) {
	build.TEXT(m.name+l.name+set.name, build.NOSPLIT, kernelSignature)
	build.Pragma("noescape")
	s := scorer{set: set, layout: l, measure: m, query: param("query"), index: zeroed()}
	s.line = l.begin(s)
	build.CMPQ(paramAddress("count"), operand.U8(groupRows))
	build.JLT(label("single"))

	build.Label("group")
	lastGroup, upcoming := param("count"), param("ahead")
	build.SUBQ(operand.U8(groupRows), lastGroup)
	build.ADDQ(s.index, upcoming)
	for _, position := range []reg.GPVirtual{s.index, upcoming} {
		build.CMPQ(position, lastGroup)
		build.CMOVQGT(lastGroup, position)
	}
	upcomingRows := s.rowAddresses(upcoming, groupRows, func(_ int, scale operand.Mem) {
		build.PREFETCHT0(scale)
	})
	s.score(groupRows, upcomingRows)
	build.JLT(label("group"))
	build.VZEROUPPER()
	build.RET()

	build.Label("single")
	s.score(1, nil)
	build.JLT(label("single"))
	build.VZEROUPPER()
	build.RET()
}

// rowAddresses finds the rows of n slots from position on. For a scaled
// measure it also hands each row's scale to useScale.
func (s scorer) rowAddresses(position reg.GPVirtual, n int, useScale func(int, operand.Mem)) []reg.GPVirtual {
	slots := param("slots")
	rows := make([]reg.GPVirtual, n)
	for i := range rows {
		rows[i] = build.GP64()
		build.MOVL(element(slots, position, 4).Offset(4*i), rows[i].As32())
	}
	if s.measure.scaled {
		scales := param("scales")
		for i, slot := range rows {
			useScale(i, element(scales, slot, 4))
		}
	}
	for _, row := range rows {
		build.IMULQ(paramAddress("stride"), row)
		build.ADDQ(paramAddress("rows"), row)
	}
	return rows
}

// score handles n rows, advances the index and compares it with the count.
func (s scorer) score(n int, upcoming []reg.GPVirtual) {
	scales := make([]reg.VecVirtual, n)
	rows := s.rowAddresses(s.index, n, func(i int, scale operand.Mem) {
		scales[i] = s.set.vector()
		build.VBROADCASTSS(scale, scales[i])
	})
	// Floats are summed in sixteen lanes by every instruction set, so that all round alike.
	parts := cacheLine / s.set.bytes
	if s.layout.integers {
		parts = 1
	}
	sums := make([][]reg.VecVirtual, n)
	for i := range sums {
		for range parts {
			sum := s.set.vector()
			build.VXORPS(sum, sum, sum)
			sums[i] = append(sums[i], sum)
		}
	}

	offset := zeroed()
	loop := fmt.Sprintf("line_of_%d", n)
	build.Label(loop)
	for _, row := range upcoming {
		build.PREFETCHT0(element(row, offset, 1))
	}
	lines := make([]rowLine, n)
	for i, row := range rows {
		lines[i] = rowLine{element(row, offset, 1), sums[i], scales[i]}
	}
	query := element(s.query, offset, s.layout.queryBytes)
	s.line(query, lines)
	build.ADDQ(operand.U8(cacheLine), offset)
	build.CMPQ(offset, paramAddress("stride"))
	build.JLT(label(loop))

	totals := s.totals(sums)
	if s.layout.end != nil {
		s.layout.end(totals, query, lines)
	}
	scores := element(param("scores"), s.index, 4)
	if n == 1 {
		build.VMOVSS(totals, scores)
	} else {
		build.VMOVUPS(totals, scores)
	}
	build.ADDQ(operand.U8(n), s.index)
	build.CMPQ(s.index, paramAddress("count"))
}

// totals adds up each row's lanes, in the order of simd.sumLanes, and returns
// the rows' scores as floats.
func (s scorer) totals(sums [][]reg.VecVirtual) reg.Register {
	add := build.VADDPS
	addPairs := build.VHADDPS
	if s.layout.integers {
		add, addPairs = build.VPADDD, build.VPHADDD
	}
	eights := make([]reg.Register, len(sums))
	for i, sum := range sums {
		eights[i] = sum[0].AsY()
		if s.set.bytes == cacheLine {
			upper := build.YMM()
			build.VEXTRACTF64X4(operand.U8(1), sum[0], upper)
			add(upper, eights[i], eights[i])
		} else if len(sum) == 2 {
			add(sum[1], eights[i], eights[i])
		}
	}
	all := build.YMM()
	if len(eights) == 1 {
		addPairs(eights[0], eights[0], all)
		addPairs(all, all, all)
	} else {
		addPairs(eights[1], eights[0], all)
		addPairs(eights[3], eights[2], eights[2])
		addPairs(eights[2], all, all)
	}
	totals := build.XMM()
	build.VEXTRACTF128(operand.U8(1), all, totals)
	add(all.AsX(), totals, totals)
	if s.layout.integers {
		build.VCVTDQ2PS(totals, totals)
	}
	if s.measure.negated {
		zero := build.XMM()
		build.VXORPS(zero, zero, zero)
		build.VSUBPS(totals, zero, totals)
	}
	return totals
}
