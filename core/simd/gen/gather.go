package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// linkUnroll is simd.LinkAlignment.
const linkUnroll = 8

// gatherKernel emits the AVX2 form of simd.gatherPortable. The first loop packs the links
// that count. The second only reads the visited set, so its iterations do not wait on each other's
// stores. The third marks what the second let through and drops repeats. None branches
// on the data.
func gatherKernel() {
	build.TEXT("gatherAVX2", build.NOSPLIT,
		"func(links *uint32, width int, lists *uint32, count int, visited *uint64, limit uint32, fresh *uint32) int")
	build.Pragma("noescape")
	fresh := param("fresh")
	valid := packLinks(fresh)
	visited := param("visited")
	wordShift := build.GP64()
	build.MOVQ(operand.U32(6), wordShift)
	// keepIfUnset appends the slot to fresh, and counts it unless its bit in word is set.
	keepIfUnset := func(slot, word, kept reg.GPVirtual) {
		build.MOVL(slot.As32(), element(fresh, kept, 4))
		build.BTQ(slot, word)
		build.SBBQ(operand.I8(-1), kept)
	}

	found, link := zeroed(), zeroed()
	build.Label("test")
	for i := range linkUnroll {
		slot, word := build.GP64(), build.GP64()
		build.MOVL(element(fresh, link, 4).Offset(4*i), slot.As32())
		build.SHRXQ(wordShift, slot, word)
		build.MOVQ(element(visited, word, 8), word)
		keepIfUnset(slot, word, found)
	}
	build.ADDQ(operand.U8(linkUnroll), link)
	build.CMPQ(link, valid)
	build.JLT(label("test"))

	kept, next := zeroed(), zeroed()
	build.TESTQ(found, found)
	build.JZ(label("done"))
	build.Label("mark")
	slot := build.GP64()
	place := build.GP64()
	word := build.GP64()
	build.MOVL(element(fresh, next, 4), slot.As32())
	build.SHRXQ(wordShift, slot, place)
	build.MOVQ(element(visited, place, 8), word)
	keepIfUnset(slot, word, kept)
	build.BTSQ(slot, word)
	build.MOVQ(word, element(visited, place, 8))
	build.INCQ(next)
	build.CMPQ(next, found)
	build.JLT(label("mark"))
	build.Label("done")
	build.Store(kept, build.ReturnIndex(0))
	build.RET()
}

// packLinks writes the links that are below the limit to fresh, and then a vector of limits. It returns their number.
func packLinks(fresh reg.GPVirtual) reg.GPVirtual {
	limit := broadcast(paramAddress("limit"))
	pack := packer()
	valid := zeroed()
	list := zeroed()
	build.Label("list")
	link := build.GP64()
	end := param("width")
	build.MOVL(element(param("lists"), list, 4), link.As32())
	build.SHLQ(operand.U8(2), end)
	build.IMULQ(end, link)
	build.ADDQ(paramAddress("links"), link)
	build.ADDQ(link, end)
	build.Label("links")
	slots, counts := build.YMM(), build.YMM()
	build.VPMINUD(address(link, 0), limit, slots)
	build.VPCMPGTD(slots, limit, counts)
	n := pack(counts, slots)
	build.VMOVDQU(slots, element(fresh, valid, 4))
	build.ADDQ(n, valid)
	build.ADDQ(operand.U8(4*linkUnroll), link)
	build.CMPQ(link, end)
	build.JCS(label("links"))
	build.INCQ(list)
	build.CMPQ(list, paramAddress("count"))
	build.JLT(label("list"))
	build.VMOVDQU(limit, element(fresh, valid, 4))
	build.VZEROUPPER()
	return valid
}

// prefetchKernel emits a function that asks for every cache line of some rows.
func prefetchKernel() {
	build.TEXT("prefetchRows", build.NOSPLIT, "func(rows *byte, stride int, slots *uint32, count int)")
	build.Pragma("noescape")
	rows := param("rows")
	stride := param("stride")
	slots := param("slots")
	count := param("count")
	index := zeroed()
	build.Label("row")
	row := build.GP64()
	offset := zeroed()
	build.MOVL(element(slots, index, 4), row.As32())
	build.IMULQ(stride, row)
	build.ADDQ(rows, row)
	build.Label("line")
	build.PREFETCHT0(element(row, offset, 1))
	build.ADDQ(operand.U8(cacheLine), offset)
	build.CMPQ(offset, stride)
	build.JLT(label("line"))
	build.INCQ(index)
	build.CMPQ(index, count)
	build.JLT(label("row"))
	build.RET()
}
