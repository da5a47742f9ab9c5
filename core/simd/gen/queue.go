package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// mergeMost is simd.MergeMost.
const mergeMost = 32

// packer returns what moves the lanes that a mask has to the front of some vectors, and counts them.
func packer() func(mask reg.VecVirtual, vectors ...reg.VecVirtual) reg.GPVirtual {
	orders := addressOf(variable("packOrders"))
	return func(mask reg.VecVirtual, vectors ...reg.VecVirtual) reg.GPVirtual {
		bits := build.GP64()
		order := build.YMM()
		build.VMOVMSKPS(mask, bits.As32())
		build.VPMOVZXBD(element(orders, bits, 8), order)
		for _, v := range vectors {
			build.VPERMD(v, order, v)
		}
		build.POPCNTL(bits.As32(), bits.As32())
		return bits
	}
}

// admitKernel emits the AVX2 form of simd.admitPortable.
func admitKernel() {
	build.TEXT("admitAVX2", build.NOSPLIT, "func(slots *uint32, scores *float32, count int, limit float32, keys *uint64) int")
	build.Pragma("noescape")
	slots := param("slots")
	scores := param("scores")
	count := param("count")
	keys := param("keys")
	limit := broadcast(paramAddress("limit"))
	left := everywhere(count)
	lanes := fromBytes(0x0706050403020100)
	eight := repeated(8)
	sign := repeated(1 << 31)
	pack := packer()
	index := zeroed()
	kept := zeroed()

	build.Label("eight")
	present := build.YMM()
	slot := build.YMM()
	score := build.YMM()
	passed := build.YMM()
	build.VPCMPGTD(lanes, left, present)
	build.VPSUBD(eight, left, left)
	build.VPMASKMOVD(element(slots, index, 4), present, slot)
	build.VPMASKMOVD(element(scores, index, 4), present, score)
	build.VCMPPS(operand.U8(notGreater), limit, score, passed)
	build.VPAND(present, passed, passed)
	n := pack(passed, slot, score)
	flips := build.YMM()
	even := build.YMM()
	odd := build.YMM()
	build.VPSRAD(operand.U8(31), score, flips)
	build.VPOR(sign, flips, flips)
	build.VPXOR(flips, score, score)
	build.VPADDD(slot, slot, slot)
	build.VPUNPCKLDQ(score, slot, even)
	build.VPUNPCKHDQ(score, slot, odd)
	to := element(keys, kept, 8)
	build.VMOVDQU(even.AsX(), to)
	build.VMOVDQU(odd.AsX(), to.Offset(16))
	build.VPERM2I128(operand.U8(0x31), odd, even, even)
	build.VMOVDQU(even, to.Offset(32))
	build.ADDQ(n, kept)
	build.ADDQ(operand.U8(8), index)
	build.CMPQ(index, count)
	build.JLT(label("eight"))
	build.Store(kept, build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}

// mergeKernel emits the AVX2 form of simd.mergePortable. A new key's place is its rank among the new plus its rank
// among the old. The old keys then spread out around those places, four at a time. Nothing branches on a key.
func mergeKernel() {
	build.TEXT("mergeAVX2", build.NOSPLIT, "func(sorted *uint64, length int, fresh *uint64, count int, gaps *byte) int")
	build.Pragma("noescape")
	places := addressOf(build.AllocLocal(8 * (mergeMost + 8)))
	sorted := param("sorted")
	fresh := param("fresh")
	count := param("count")
	rankAmongFresh(fresh, count, places)
	rankAmongSorted(sorted, fresh, count, places)

	gaps := param("gaps")
	first := param("length")
	i := zeroed()
	build.Label("mark")
	place := build.GP64()
	group := build.GP64()
	gap := build.GP64()
	build.MOVQ(element(places, i, 8), place)
	build.CMPQ(place, first)
	build.CMOVQLT(place, first)
	build.MOVQ(place, group)
	build.SHRQ(operand.U8(2), group)
	build.ANDL(operand.U8(3), place.As32())
	build.MOVBLZX(element(gaps, group, 1), gap.As32())
	build.BTSL(place.As32(), gap.As32())
	build.MOVB(gap.As8(), element(gaps, group, 1))
	build.INCQ(i)
	build.CMPQ(i, count)
	build.JLT(label("mark"))
	build.Store(first, build.ReturnIndex(0))

	spread(sorted, count, gaps, first)
	build.Label("place")
	key := build.GP64()
	build.MOVQ(element(places, count, 8).Offset(-8), place)
	build.MOVQ(element(fresh, count, 8).Offset(-8), key)
	build.MOVQ(key, element(sorted, place, 8))
	build.DECQ(count)
	build.JNZ(label("place"))
	build.VZEROUPPER()
	build.RET()
}

func rankAmongFresh(fresh, count, places reg.GPVirtual) {
	sign := build.YMM() // AVX2 compares signed numbers only
	i := zeroed()
	build.VPCMPEQQ(sign, sign, sign)
	build.VPSLLQ(operand.U8(63), sign, sign)
	build.Label("eight")
	keys, ranks := []reg.VecVirtual{build.YMM(), build.YMM()}, []reg.VecVirtual{zeroVector(), zeroVector()}
	for half, key := range keys {
		build.VPXOR(element(fresh, i, 8).Offset(32*half), sign, key)
	}
	j := param("count")
	build.Label("other")
	other := build.YMM()
	build.VPBROADCASTQ(element(fresh, j, 8).Offset(-8), other)
	build.VPXOR(sign, other, other)
	for half, key := range keys {
		above := build.YMM()
		build.VPCMPGTQ(other, key, above)
		build.VPSUBQ(above, ranks[half], ranks[half])
	}
	build.DECQ(j)
	build.JNZ(label("other"))
	for half, rank := range ranks {
		build.VMOVDQU(rank, element(places, i, 8).Offset(32*half))
	}
	build.ADDQ(operand.U8(8), i)
	build.CMPQ(i, count)
	build.JLT(label("eight"))
}

// rankAmongSorted runs binary searches side by side, so that none waits for its last load.
func rankAmongSorted(sorted, fresh, count, places reg.GPVirtual) {
	const together = 3 // the registers hold no more
	i := zeroed()
	build.CMPQ(paramAddress("length"), operand.U8(0))
	build.JEQ(label("ranked"))
	build.Label("searches")
	var keys, cursors [together]reg.GPVirtual
	for j := range together {
		keys[j], cursors[j] = build.GP64(), build.GP64()
		build.MOVQ(element(fresh, i, 8).Offset(8*j), keys[j])
		build.MOVQ(sorted, cursors[j])
	}
	n := param("length")
	half := build.GP64()
	build.Label("halve")
	build.MOVQ(n, half)
	build.SHRQ(operand.U8(1), n)
	build.SUBQ(n, half)
	for j, cursor := range cursors {
		further := addressOf(element(cursor, half, 8))
		build.CMPQ(element(cursor, n, 8), keys[j])
		build.CMOVQCS(further, cursor)
	}
	build.TESTQ(n, n)
	build.JNZ(label("halve"))
	for j, cursor := range cursors {
		build.SUBQ(sorted, cursor)
		build.SHRQ(operand.U8(3), cursor)
		build.ADDQ(cursor, element(places, i, 8).Offset(8*j))
	}
	build.ADDQ(operand.U8(together), i)
	build.CMPQ(i, count)
	build.JLT(label("searches"))
	build.Label("ranked")
}

// spread moves the old keys to their places, from the last down to the first gap, and clears the gaps.
func spread(sorted, count, gaps, first reg.GPVirtual) {
	orders := addressOf(variable("spreadOrders"))
	group := param("length")
	build.LEAQ(element(group, count, 1).Offset(-1), group)
	build.SHRQ(operand.U8(2), group)
	build.SHRQ(operand.U8(2), first)
	to, shift := build.GP64(), build.GP64()
	build.MOVQ(group, to)
	build.SHLQ(operand.U8(5), to)
	build.ADDQ(sorted, to)
	build.MOVQ(count, shift)
	build.NEGQ(shift)
	build.Label("spread")
	gap := build.GP64()
	filled := build.GP64()
	keys := build.YMM()
	build.MOVBLZX(element(gaps, group, 1), gap.As32())
	build.MOVB(operand.U8(0), element(gaps, group, 1))
	build.POPCNTL(gap.As32(), filled.As32())
	build.ADDQ(filled, shift)
	build.SHLL(operand.U8(5), gap.As32())
	build.VMOVDQU(element(orders, gap, 1), keys)
	build.VPERMD(element(to, shift, 8), keys, keys)
	build.VMOVDQU(keys, address(to, 0))
	build.SUBQ(operand.U8(32), to)
	build.DECQ(group)
	build.CMPQ(group, first)
	build.JGE(label("spread"))
}
