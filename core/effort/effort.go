// Package effort turns measurements of sample queries into the effort that a recall needs.
// An effort is the ef of a walk through a graph, or stands for a number of lists to scan.
//
// A Tally counts what the samples missed, a Curve smooths those counts, and a Calibration gives
// the effort that a search starts with. A Standard then says when that search may stop.
package effort

import (
	"math"
	"slices"
)

const (
	// DefaultRecall is what a search aims for unless told otherwise.
	DefaultRecall = 0.99
	// UsualK is the k that stands for all, where only one is looked at.
	UsualK = 10
	// Depth is the largest k that is measured.
	Depth = 100
	// OutOfReach is the effort for a recall that no measured effort gave.
	OutOfReach = math.MaxInt32
)

var (
	// Stages are the efforts that are measured. Each is about √2 times the last.
	Stages = [...]int{4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724, 1024, 1448, 2048, 2896, 4096, 5793, 8192, 11585}
	// ks are the numbers of neighbours that are measured.
	ks         = [...]int{1, 2, 5, UsualK, 20, 50, Depth}
	usualIndex = slices.Index(ks[:], UsualK)
)
