//go:build !race

package simd

// noteReads has work to do only under the race detector.
func noteReads[T any](query, row []T) {}
