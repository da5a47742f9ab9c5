//go:build !baseline

package lists

// growsByCopying is true only of the benchmark's baseline, which this build leaves out.
func growsByCopying(Backend) bool { return false }
