package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// encodeKernel emits the AVX2 form of simd.encodePortable.
func encodeKernel() {
	build.TEXT("encodeAVX2", build.NOSPLIT,
		"func(vector, origin *float32, count int, scale, perStep, lowest, highest float32, code *byte) float32")
	build.Pragma("noescape")
	vector := param("vector")
	origin := param("origin")
	count := param("count")
	code := param("code")
	scale, perStep := broadcast(paramAddress("scale")), broadcast(paramAddress("perStep"))
	lowest, highest := broadcast(paramAddress("lowest")), broadcast(paramAddress("highest"))
	losses := [2]reg.VecVirtual{zeroVector(), zeroVector()}

	index := zeroed()
	build.Label("sixteen")
	var levels [2]reg.VecVirtual
	for half, loss := range losses {
		steps, level := build.YMM(), build.YMM()
		build.VMULPS(element(vector, index, 4).Offset(32*half), scale, steps)
		build.VSUBPS(element(origin, index, 4).Offset(32*half), steps, steps)
		build.VMULPS(perStep, steps, steps)
		build.VMAXPS(lowest, steps, level)
		build.VMINPS(highest, level, level)
		build.VROUNDPS(operand.U8(0), level, level)
		build.VSUBPS(level, steps, steps)
		build.VFMADD231PS(steps, steps, loss)
		build.VCVTPS2DQ(level, level)
		levels[half] = level
	}
	words := levels[0]
	upper := build.XMM()
	build.VPACKSSDW(levels[1], levels[0], words)
	build.VPERMQ(operand.U8(0b11_01_10_00), words, words)
	build.VEXTRACTI128(operand.U8(1), words, upper)
	build.VPACKSSWB(upper, words.AsX(), upper)
	build.VMOVDQU(upper, element(code, index, 1))
	build.ADDQ(operand.U8(16), index)
	build.CMPQ(index, count)
	build.JLT(label("sixteen"))

	loss := scorer{set: avx2}.totals([][]reg.VecVirtual{losses[:]})
	build.VZEROUPPER()
	build.Store(loss, build.ReturnIndex(0))
	build.RET()
}
