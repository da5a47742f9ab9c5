package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const signBit = 1 << 31

// overCount loops over the argument count, by step.
func overCount(name string, step uint8, body func(index reg.GPVirtual)) {
	index := zeroed()
	build.Label(name)
	body(index)
	build.ADDQ(operand.U8(step), index)
	build.CMPQ(index, paramAddress("count"))
	build.JLT(label(name))
}

// subtractKernel emits the AVX2 form of simd.subtractPortable.
func subtractKernel() {
	build.TEXT("subtractAVX2", build.NOSPLIT, "func(vector, centre *float32, count int, scale float32, out *float32) (squares, largest float32)")
	build.Pragma("noescape")
	vector := param("vector")
	centre := param("centre")
	out := param("out")
	scale := broadcast(paramAddress("scale"))
	magnitude := repeated(signBit - 1)
	sums := []reg.VecVirtual{zeroVector(), zeroVector()}
	largest := zeroVector()
	overCount("line", 16, func(i reg.GPVirtual) {
		for half, sum := range sums {
			difference := loadVector(element(vector, i, 4).Offset(32 * half))
			build.VFMSUB213PS(element(centre, i, 4).Offset(32*half), scale, difference)
			build.VMOVUPS(difference, element(out, i, 4).Offset(32*half))
			build.VFMADD231PS(difference, difference, sum)
			build.VANDPS(magnitude, difference, difference)
			build.VMAXPS(difference, largest, largest)
		}
	})
	build.VADDPS(sums[1], sums[0], sums[0])
	reduce(sums[0], build.VADDPS)
	reduce(largest, build.VMAXPS)
	build.VZEROUPPER()
	build.Store(sums[0].AsX(), build.Return("squares"))
	build.Store(largest.AsX(), build.Return("largest"))
	build.RET()
}

// hadamardKernel emits the AVX2 form of simd.hadamardPortable. Its first three stages stay within a vector.
func hadamardKernel() {
	build.TEXT("hadamardAVX2", build.NOSPLIT, "func(first, factors *float32, count int)")
	build.Pragma("noescape")
	values, factors := param("first"), param("factors")
	signs := []reg.VecVirtual{fromBytes(0x0100010001000100), fromBytes(0x0101000001010000), fromBytes(0x0101010100000000)}
	for _, sign := range signs {
		build.VPSLLD(operand.U8(31), sign, sign)
	}
	overCount("within_vectors", 8, func(i reg.GPVirtual) {
		v := loadVector(element(values, i, 4))
		build.VMULPS(element(factors, i, 4), v, v)
		for stage, sign := range signs {
			other := partners(v, 1<<stage)
			build.VXORPS(sign, v, v)
			build.VADDPS(other, v, v)
		}
		build.VMOVUPS(v, element(values, i, 4))
	})

	span, upper := build.GP64(), build.GP64()
	build.MOVQ(operand.U32(8), span)
	build.Label("stage")
	lower := zeroed()
	build.Label("across_vectors")
	build.LEAQ(element(lower, span, 1), upper)
	a := loadVector(element(values, lower, 4))
	b := loadVector(element(values, upper, 4))
	sum := build.YMM()
	build.VADDPS(b, a, sum)
	build.VSUBPS(b, a, a)
	build.VMOVUPS(sum, element(values, lower, 4))
	build.VMOVUPS(a, element(values, upper, 4))
	build.ADDQ(operand.U8(8), upper)
	build.ANDNQ(upper, span, lower)
	build.CMPQ(lower, paramAddress("count"))
	build.JLT(label("across_vectors"))
	build.ADDQ(span, span)
	build.CMPQ(span, paramAddress("count"))
	build.JLT(label("stage"))
	build.VZEROUPPER()
	build.RET()
}

// loadWords returns the halves of simd.Words' X, and then of its Y.
func loadWords() (halves []reg.VecVirtual) {
	words := param("words")
	for i := range 4 {
		halves = append(halves, loadVector(address(words, 32*i)))
	}
	return halves
}

// nearestWordsKernel puts each word's number in the last bits of its distance, so one minimum finds both.
func nearestWordsKernel() {
	build.TEXT("nearestWordsAVX2", build.NOSPLIT, "func(values *float32, count int, scale float32, words *float32, out *byte)")
	build.Pragma("noescape")
	values := param("values")
	out := param("out")
	words := loadWords()
	scale := broadcast(paramAddress("scale"))
	numbers := []reg.VecVirtual{fromBytes(0x0706050403020100), fromBytes(0x0F0E0D0C0B0A0908)}
	nibble := repeated(15)
	overCount("pair", 2, func(i reg.GPVirtual) {
		x, y := broadcast(element(values, i, 4)), broadcast(element(values, i, 4).Offset(4))
		build.VMULPS(scale, x, x)
		build.VMULPS(scale, y, y)
		keys := []reg.VecVirtual{build.YMM(), build.YMM()}
		for half, key := range keys {
			dy := build.YMM()
			build.VSUBPS(words[half], x, key)
			build.VSUBPS(words[2+half], y, dy)
			build.VMULPS(key, key, key)
			build.VFMADD231PS(dy, dy, key)
			build.VPANDN(key, nibble, key)
			build.VPOR(numbers[half], key, key)
		}
		build.VPMINUD(keys[1], keys[0], keys[0])
		reduce(keys[0], build.VPMINUD)
		build.VPAND(nibble, keys[0], keys[0])
		build.VPEXTRB(operand.U8(0), keys[0].AsX(), address(out, 0))
		build.INCQ(out)
	})
	build.VZEROUPPER()
	build.RET()
}

// tabulateKernel emits the AVX2 form of simd.tabulatePortable.
func tabulateKernel() {
	build.TEXT("tabulateAVX2", build.NOSPLIT, "func(values *float32, count int, perStep float32, words *float32, out *byte)")
	build.Pragma("noescape")
	values := param("values")
	out := param("out")
	words := loadWords()
	perStep := broadcast(paramAddress("perStep"))
	for _, half := range words {
		build.VMULPS(perStep, half, half)
	}
	zero := repeated(0x20202020)
	order := fromBytes(0x0703060205010400)
	overCount("two_pairs", 4, func(i reg.GPVirtual) {
		var tables [2]reg.VecVirtual
		for pair := range tables {
			x, y := broadcast(element(values, i, 4).Offset(8*pair)), broadcast(element(values, i, 4).Offset(8*pair+4))
			products := []reg.VecVirtual{build.YMM(), build.YMM()}
			for half, product := range products {
				build.VMULPS(words[half], x, product)
				build.VFMADD231PS(words[2+half], y, product)
				build.VCVTPS2DQ(product, product)
			}
			build.VPACKSSDW(products[1], products[0], products[0])
			tables[pair] = products[0]
		}
		build.VPACKSSWB(tables[1], tables[0], tables[0])
		build.VPERMD(tables[0], order, tables[0])
		build.VPADDB(zero, tables[0], tables[0])
		build.VMOVUPS(tables[0], element(out, i, 8))
	})
	build.VZEROUPPER()
	build.RET()
}

// foldKernel emits the AVX2 form of simd.foldPortable.
func foldKernel() {
	build.TEXT("foldAVX2", build.NOSPLIT, "func(first *float32, half int)")
	build.Pragma("noescape")
	values := param("first")
	half := param("half")
	left := param("half")
	perRoot2 := repeated(math.Float32bits(1 / math.Sqrt2))
	build.Label("eight")
	places := []operand.Mem{address(values, 0), element(values, half, 4)}
	low := loadVector(address(values, 0))
	high := build.YMM()
	build.VSUBPS(places[1], low, high)
	build.VADDPS(places[1], low, low)
	for i, v := range []reg.VecVirtual{low, high} {
		build.VMULPS(perRoot2, v, v)
		build.VMOVUPS(v, places[i])
	}
	build.ADDQ(operand.U8(32), values)
	build.SUBQ(operand.U8(8), left)
	build.JGT(label("eight"))
	build.VZEROUPPER()
	build.RET()
}
