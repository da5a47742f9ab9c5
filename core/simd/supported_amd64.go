//go:build !race

package simd

import "golang.org/x/sys/cpu"

// featureBits is ECX of CPUID's leaf 1. Package cpu does not report F16C.
func featureBits() uint32

// runsAVX2Kernels asks for each extension, since a virtual machine may hide any of them.
func runsAVX2Kernels() bool {
	const f16cBit = 1 << 29
	hasF16C := featureBits()&f16cBit != 0
	x86 := &cpu.X86
	return x86.HasAVX2 && x86.HasFMA && x86.HasBMI1 && x86.HasBMI2 && x86.HasPOPCNT && hasF16C
}

func runsAVX512Kernels() bool {
	x86 := &cpu.X86
	return x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasAVX512VNNI
}

// supported lists the kernel sets that this CPU runs, with the best last.
func supported() []kernelSet {
	sets := []kernelSet{portable}
	if !runsAVX2Kernels() {
		return sets
	}
	avx2 := kernelSet{
		name: "avx2",
		score: [...]kernel{
			l2Float32AVX2, scaledL2Float32AVX2, negDotFloat32AVX2,
			l2Float16AVX2, scaledL2Float16AVX2, negDotFloat16AVX2,
			l2Uint8AVX2, scaledL2Uint8AVX2, negDotUint8AVX2,
			l2Int8AVX2, scaledL2Int8AVX2, negDotInt8AVX2,
			l2BytesAVX2, negDotBytesAVX2, l2NibblesAVX2, negDotNibblesAVX2, estimateBitsAVX2,
		},
		encode:   encodeAVX2,
		gather:   gatherAVX2,
		admit:    admitAVX2,
		merge:    mergeAVX2,
		prefetch: prefetchRows,

		sieve:        [...]sieve{sieveBytesAVX2, sieveNibblesAVX2},
		subtract:     subtractAVX2,
		fold:         foldAVX2,
		packBits:     packBitsAVX2,
		hadamard:     hadamardAVX2,
		nearestWords: nearestWordsAVX2,
		tabulate:     tabulateAVX2,
	}
	sets = append(sets, avx2)
	if !runsAVX512Kernels() {
		return sets
	}
	avx512 := avx2
	avx512.name = "avx512"
	avx512.score = [...]kernel{
		l2Float32AVX512, scaledL2Float32AVX512, negDotFloat32AVX512,
		l2Float16AVX512, scaledL2Float16AVX512, negDotFloat16AVX512,
		l2Uint8AVX512, scaledL2Uint8AVX512, negDotUint8AVX512,
		l2Int8AVX512, scaledL2Int8AVX512, negDotInt8AVX512,
		l2BytesAVX512, negDotBytesAVX512, l2NibblesAVX512, negDotNibblesAVX512, estimateBitsAVX512,
	}
	if !cpu.X86.HasAVX512VPOPCNTDQ {
		avx512.score[BitEstimate] = avx2.score[BitEstimate]
	}
	return append(sets, avx512)
}
