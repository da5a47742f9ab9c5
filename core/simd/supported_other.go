//go:build !(amd64 || arm64) || race

package simd

// The race detector cannot see into assembly, so it too gets portable kernels.
func supported() []kernelSet { return []kernelSet{portable} }
