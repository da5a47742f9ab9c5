// Package simd holds the inner loops: scoring rows and groups, encoding vectors and
// gathering unvisited links. Each has a portable form, which is the oracle for
// its assembly forms, and all forms give the same result.
package simd

//go:generate go run -C gen . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg simd

import (
	"fmt"
	"maps"
	"os"
	"slices"
)

// kernelSet is the inner loops of one instruction set.
type kernelSet struct {
	name     string
	score    [measureCount]kernel
	encode   func(vector, origin *float32, count int, scale, perStep, lowest, highest float32, code *byte) float32
	gather   func(links *uint32, width int, lists *uint32, count int, visited *uint64, limit uint32, fresh *uint32) int
	admit    func(slots *uint32, scores *float32, count int, limit float32, keys *uint64) int
	merge    func(sorted *uint64, length int, fresh *uint64, count int, gaps *byte) int
	prefetch func(rows *byte, stride int, slots *uint32, count int)

	sieve        [codingCount]sieve
	subtract     func(vector, centre *float32, count int, scale float32, out *float32) (squares, largest float32)
	fold         func(values *float32, half int)
	packBits     func(levels *byte, count int, query *byte) int
	hadamard     func(values, factors *float32, count int)
	nearestWords func(values *float32, count int, scale float32, words *float32, out *byte)
	tabulate     func(values *float32, count int, perStep float32, words *float32, out *byte)
}

// levels rank the instruction sets of either architecture.
var levels = map[string]int{"portable": 0, "avx2": 1, "neon": 1, "avx512": 2}

var active, errLevel = choose(supported(), os.Getenv("ANNPAR_SIMD"))

// choose picks the best of sets that is no higher than the one named by ceiling. The sets are in the order of their levels.
func choose(sets []kernelSet, ceiling string) (kernelSet, error) {
	if ceiling == "" {
		return sets[len(sets)-1], nil
	}
	level, known := levels[ceiling]
	if !known {
		return sets[0], fmt.Errorf("ANNPAR_SIMD is %q; expected one of %q", ceiling, slices.Sorted(maps.Keys(levels)))
	}
	return sets[min(level, len(sets)-1)], nil
}

// Level names the instruction set in use. It fails if ANNPAR_SIMD names none.
func Level() (string, error) { return active.name, errLevel }
