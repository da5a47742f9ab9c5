//go:build baseline

package lists

// A copier is a back end that moves a full list, where others add a block. Only the benchmark's baseline is one.
type copier interface{ GrowsByCopying() }

func growsByCopying(backend Backend) bool {
	_, copies := backend.(copier)
	return copies
}
