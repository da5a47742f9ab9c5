//go:build !race

package simd

import "golang.org/x/sys/cpu"

func supported() []kernelSet {
	sets := []kernelSet{portable}
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA || !cpu.X86.HasBMI1 || !cpu.X86.HasBMI2 {
		return sets
	}
	avx2 := kernelSet{
		name:      "avx2",
		score:     [...]kernel{l2AVX2, scaledL2AVX2, negDotAVX2, codeL2AVX2, codeNegDotAVX2},
		encode:    encodeAVX2,
		gather:    gatherBMI2,
		gatherOwn: gatherOwnBMI2,
		prefetch:  prefetchRows,

		sieve:        [...]sieve{sieveBytesAVX2, sieveNibblesAVX2},
		subtract:     subtractAVX2,
		hadamard:     hadamardAVX2,
		nearestWords: nearestWordsAVX2,
		tabulate:     tabulateAVX2,
	}
	sets = append(sets, avx2)
	if !cpu.X86.HasAVX512BW || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512VL || !cpu.X86.HasAVX512VNNI {
		return sets
	}
	avx512 := avx2
	avx512.name = "avx512"
	avx512.score = [...]kernel{l2AVX512, scaledL2AVX512, negDotAVX512, codeL2AVX512, codeNegDotAVX512}
	return append(sets, avx512)
}
