package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// bitLayout is that of simd.BitEstimate.
var bitLayout = layout{name: "Bits", integers: true, queryBytes: 4, end: estimate, begin: func(s scorer) func(operand.Mem, []rowLine) {
	if s.set.bytes == cacheLine {
		return countBitsAVX512(s)
	}
	return countBitsByShuffles(s)
}}

func countBitsAVX512(s scorer) func(operand.Mem, []rowLine) {
	return func(query operand.Mem, rows []rowLine) {
		signs := s.load(query)
		planes := []reg.VecVirtual{s.load(query.Offset(cacheLine)), s.load(query.Offset(2 * cacheLine))}
		for _, row := range rows {
			differing := build.ZMM()
			build.VXORPS(row.Mem, signs, differing)
			for weight, plane := range planes {
				count := build.ZMM()
				build.VANDPS(plane, differing, count)
				build.VPOPCNTD(count, count)
				for range 1 + weight {
					build.VPADDD(count, row.sums[0], row.sums[0])
				}
			}
		}
	}
}

// countBitsByShuffles has a table for each plane, with its weight built in. It splits the planes into nibbles, which spares splitting the rows.
func countBitsByShuffles(s scorer) func(operand.Mem, []rowLine) {
	tables := []reg.VecVirtual{build.YMM(), build.YMM()}
	build.VBROADCASTI128(variable("bitCounts"), tables[0])
	build.VPADDB(tables[0], tables[0], tables[1])
	nibble := repeated(0x0F0F0F0F)
	zero := zeroVector()
	return func(query operand.Mem, rows []rowLine) {
		for offset := 0; offset < cacheLine; offset += s.set.bytes {
			var planes [2][2]reg.VecVirtual
			for i := range planes {
				low := s.load(query.Offset((1+i)*cacheLine + offset))
				high := build.YMM()
				build.VPSRLW(operand.U8(4), low, high)
				build.VPAND(nibble, low, low)
				build.VPAND(nibble, high, high)
				planes[i] = [2]reg.VecVirtual{low, high}
			}
			for _, row := range rows {
				var total reg.VecVirtual
				differing := s.load(row.Offset(offset))
				build.VPXOR(query.Offset(offset), differing, differing)
				for half := range 2 {
					for i, table := range tables {
						count := build.YMM()
						build.VPAND(planes[i][half], differing, count)
						build.VPSHUFB(count, table, count)
						if total != nil {
							build.VPADDB(total, count, count)
						}
						total = count
					}
					if half == 0 {
						build.VPSRLW(operand.U8(4), differing, differing)
					}
				}
				build.VPSADBW(zero, total, total)
				build.VPADDD(total, row.sums[0], row.sums[0])
			}
		}
	}
}

// estimate applies the formula of simd.BitWeights.
func estimate(totals reg.Register, weights operand.Mem, rows []rowLine) {
	pairs := []reg.VecVirtual{build.XMM(), build.XMM()}
	for i, pair := range pairs {
		build.VMOVSD(rows[2*i%len(rows)].Offset(-8), pair)
		build.VMOVHPS(rows[(2*i+1)%len(rows)].Offset(-8), pair, pair)
	}
	squares, scales := build.XMM(), build.XMM()
	build.VSHUFPS(operand.U8(0b10_00_10_00), pairs[1], pairs[0], squares)
	build.VSHUFPS(operand.U8(0b11_01_11_01), pairs[1], pairs[0], scales)
	weight := func(i int) reg.Register { return broadcast(weights.Offset(4 * i)).AsX() }
	build.VMULPS(weight(1), squares, squares)
	build.VADDPS(weight(0), squares, squares)
	build.VMULPS(weight(3), totals, totals)
	build.VADDPS(weight(2), totals, totals)
	build.VMULPS(scales, totals, totals)
	build.VADDPS(squares, totals, totals)
}

// packBitsKernel emits the AVX2 form of simd.packBitsPortable.
func packBitsKernel() {
	build.TEXT("packBitsAVX2", build.NOSPLIT, "func(levels *byte, count int, query *byte) int")
	build.Pragma("noescape")
	levels := param("levels")
	left := param("count")
	query := param("query")
	total := zeroed()
	build.Label("word")
	values := loadVector(address(levels, 0))
	bits := build.GP64()
	build.VPMOVMSKB(values, bits.As32())
	build.MOVL(bits.As32(), address(query, 0))
	build.VPABSB(values, values)
	for plane := range 2 {
		shifted := build.YMM()
		build.VPSLLW(operand.U8(7-plane), values, shifted)
		build.VPMOVMSKB(shifted, bits.As32())
		build.MOVL(bits.As32(), address(query, (1+plane)*cacheLine))
		build.POPCNTL(bits.As32(), bits.As32())
		build.LEAQ(element(total, bits, 1<<plane), total)
	}
	build.ADDQ(operand.U8(32), levels)
	build.ADDQ(operand.U8(4), query)
	build.SUBQ(operand.U8(32), left)
	build.TESTQ(operand.U32(8*cacheLine-1), left)
	build.JNZ(label("word"))
	build.ADDQ(operand.U32(3*cacheLine), query)
	build.TESTQ(left, left)
	build.JNZ(label("word"))
	build.Store(total, build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}
