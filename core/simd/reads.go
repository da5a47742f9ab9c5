//go:build !race

package simd

func noteReads[T any](query, row []T) {}
