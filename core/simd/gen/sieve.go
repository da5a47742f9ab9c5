package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These are offsets within simd.GroupHead, and its size.
const (
	normsAt   = 128
	factorsAt = 256
	headBytes = 384
)

// These are offsets within simd.Weights.
const (
	constantAt = 4 * iota
	squareAt
	normAt
	dotAt
	errorAt
	offsetAt
	limitAt
)

// passedAt is an offset within simd.Sieved.
const passedAt = 1024

const (
	// A step takes four bytes of each of a group's 32 rows.
	stepBytes = 128
	// streamAhead is how far in front of the codes memory is asked for.
	streamAhead = 1536
	// So many steps of nibbles add up within 16 bits.
	narrowSteps = 128
)

// A summer advances codes over one group, and adds to the 32-bit sums of its rows.
type summer func(codes, end, query reg.GPVirtual, sums []reg.VecVirtual)

// sieveKernel emits a simd.sieve.
func sieveKernel(name string, sum summer) {
	build.TEXT(name, build.NOSPLIT, "func(groups *byte, rows, codeBytes int, query *byte, weights, out *float32) uint32")
	build.Pragma("noescape")
	codes := param("groups")
	left := param("rows")
	weights := param("weights")
	bounds := param("out")
	passed := param("out")
	union := zeroed()

	build.Label("group")
	head := build.GP64()
	end := param("codeBytes")
	build.MOVQ(codes, head)
	for line := 0; line < headBytes; line += cacheLine {
		build.PREFETCHT0(address(codes, streamAhead+line))
	}
	build.ADDQ(operand.U32(headBytes), codes)
	build.SHLQ(operand.U8(5), end)
	build.ADDQ(codes, end)
	sums := []reg.VecVirtual{zeroVector(), zeroVector(), zeroVector(), zeroVector()}
	sum(codes, end, param("query"), sums)

	weight := func(offset int) reg.VecVirtual { return broadcast(address(weights, offset)) }
	offset := weight(offsetAt)
	dot := weight(dotAt)
	square := weight(squareAt)
	errorWeight := weight(errorAt)
	limit := weight(limitAt)
	mask := zeroed()
	for i, total := range sums {
		norms := loadVector(address(head, normsAt+32*i))
		scales := loadVector(address(head, factorsAt+32*i))
		errors := build.YMM()
		slope := weight(normAt)
		bound := weight(constantAt)
		bits := build.GP32()
		build.VPSUBD(offset, total, total)
		build.VCVTDQ2PS(total, total)
		build.VMULPS(dot, total, total)
		build.VPSLLD(operand.U8(16), scales, errors)
		build.VPSRLD(operand.U8(16), scales, scales)
		build.VPSLLD(operand.U8(16), scales, scales)
		build.VFMADD231PS(square, norms, slope)
		build.VFMADD231PS(norms, slope, bound)
		build.VFMADD231PS(scales, total, bound)
		build.VFMADD231PS(errors, errorWeight, bound)
		build.VMOVUPS(bound, address(bounds, 32*i))
		build.VCMPPS(operand.U8(notGreater), limit, bound, bound)
		build.VMOVMSKPS(bound, bits)
		build.SHLL(operand.U8(8*i), bits)
		build.ORL(bits, mask.As32())
	}
	build.MOVL(mask.As32(), address(passed, passedAt))
	build.ORL(mask.As32(), union.As32())
	build.ADDQ(operand.U8(4), passed)
	build.ADDQ(operand.U32(4*32), bounds)
	build.SUBQ(operand.U8(32), left)
	build.JGT(label("group"))
	build.Store(union.As32(), build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}

// steps loops over the codes up to end.
func steps(codes, end, query reg.GPVirtual, queryBytes uint32, step func()) {
	build.Label("step")
	build.PREFETCHT0(address(codes, streamAhead))
	build.PREFETCHT0(address(codes, streamAhead+cacheLine))
	step()
	build.ADDQ(operand.U32(queryBytes), query)
	build.ADDQ(operand.U32(stepBytes), codes)
	build.CMPQ(codes, end)
	build.JCS(label("step"))
}

func sumBytes(codes, end, query reg.GPVirtual, sums []reg.VecVirtual) {
	ones := repeated(0x00010001)
	steps(codes, end, query, 4, func() {
		levels := broadcast(address(query, 0))
		for i, sum := range sums {
			addByteProducts(operands{set: avx2, sum: sum, ones: ones}, loadVector(address(codes, 32*i)), levels)
		}
	})
}

// sumNibbles looks 32 rows up with each shuffle. The 16-bit sums of whole pairs of
// bytes, less those of the high bytes, are the sums of the low bytes.
func sumNibbles(codes, end, query reg.GPVirtual, sums []reg.VecVirtual) {
	nibble := repeated(0x0F0F0F0F)
	build.Label("stretch")
	stop := build.GP64()
	pairs := zeroVector()
	highs := zeroVector()
	build.LEAQ(address(codes, narrowSteps*stepBytes), stop)
	build.CMPQ(stop, end)
	build.CMOVQHI(end, stop)
	steps(codes, stop, query, stepBytes, func() {
		for start := 0; start < stepBytes; start += 64 {
			var four reg.VecVirtual
			for _, place := range []int{start, start + 32} {
				low := loadVector(address(codes, place))
				high := build.YMM()
				build.VPSRLW(operand.U8(4), low, high)
				for half, code := range []reg.VecVirtual{low, high} {
					table := build.YMM()
					build.VBROADCASTI128(address(query, place+16*half), table)
					build.VPAND(nibble, code, code)
					build.VPSHUFB(code, table, code)
				}
				build.VPADDB(high, low, low)
				if four != nil {
					build.VPADDB(four, low, low)
				}
				four = low
			}
			build.VPADDW(four, pairs, pairs)
			build.VPSRLW(operand.U8(8), four, four)
			build.VPADDW(four, highs, highs)
		}
	})
	part := build.YMM()
	build.VPSLLW(operand.U8(8), highs, part)
	build.VPSUBW(part, pairs, pairs)
	for i, narrow := range []reg.VecVirtual{pairs, highs} {
		build.VPSLLD(operand.U8(16), narrow, part)
		build.VPSRLD(operand.U8(16), part, part)
		build.VPADDD(part, sums[i], sums[i])
		build.VPSRLD(operand.U8(16), narrow, part)
		build.VPADDD(part, sums[i+2], sums[i+2])
	}
	build.CMPQ(codes, end)
	build.JCS(label("stretch"))
}
