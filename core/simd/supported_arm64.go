//go:build !race

package simd

// Every arm64 CPU has NEON.
func supported() []kernelSet {
	neon := portable
	neon.name = "neon"
	neon.prefetch = prefetchRowsNEON
	neon.score = [...]kernel{
		l2Float32NEON, scaledL2Float32NEON, negDotFloat32NEON,
		l2Float16NEON, scaledL2Float16NEON, negDotFloat16NEON,
		l2Uint8NEON, scaledL2Uint8NEON, negDotUint8NEON,
		l2Int8NEON, scaledL2Int8NEON, negDotInt8NEON,
		l2BytesNEON, negDotBytesNEON, l2NibblesNEON, negDotNibblesNEON, estimateBitsNEON,
	}
	return []kernelSet{portable, neon}
}
