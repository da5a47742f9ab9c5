//go:build !baseline

package lists

// growByCopying has work only in the benchmark's baseline, which this build leaves out.
func (*Lists) growByCopying(Demand, uint64) error { return nil }
