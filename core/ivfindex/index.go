// Package ivfindex is the kind of index that scans the inverted lists of the nearest k-means centroids, on the CPU or a GPU.
//
// It decides when to train, insert, rebuild and probe further. Package lists holds the centroids and the lists.
package ivfindex

import (
	"cmp"
	"math"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
	"annpar/core/simd"
)

// Limits on the settings.
const (
	MaxBlockSize = 1 << 16
	MaxStreams   = 128
	MinPoolBytes = 1 << 16
)

// A Device is the CPU, or one more than the number of a GPU.
type Device int

// CPU is the default device.
const CPU Device = 0

// Settings are fixed for the life of an index.
type Settings struct {
	Lists     int  // 0 follows the number of vectors
	Product   bool // whether the lists hold 4-bit product codes
	BlockSize int  // how many entries a list grows by; 0 follows the lists' length
	Device    Device
	PoolBytes int64 // a limit on the lists' memory; 0 is none on the CPU, and most of what is free on a GPU
	Streams   int   // how many searches a GPU runs at once
}

// Check refuses settings that no index can have.
func (s Settings) Check() error {
	if s.BlockSize%simd.GroupRows != 0 {
		return engine.Invalid("block_size is %d; expected a multiple of %d", s.BlockSize, simd.GroupRows)
	}
	return engine.CheckRanges(
		engine.InRange("lists", cmp.Or(s.Lists, 1), 1, lists.MaxLists),
		engine.InRange("block_size", cmp.Or(s.BlockSize, simd.GroupRows), simd.GroupRows, MaxBlockSize),
		engine.InRange("device", int(s.Device), 0, math.MaxInt32),
		engine.InRange("pool_bytes", int(cmp.Or(s.PoolBytes, MinPoolBytes)), MinPoolBytes, math.MaxInt64),
		engine.InRange("streams", s.Streams, 1, MaxStreams),
	)
}

// An Index is inverted lists over a base, as of one version. It is an engine.Kind.
type Index struct {
	engine.NoExtraSteps
	Settings Settings
	Lists    lists.Lists
}

// Arrays lists the memory held.
func (x *Index) Arrays() []arena.Shared { return []arena.Shared{&x.Lists} }

// Check verifies that the lists hold each vector once.
func (x *Index) Check(b *engine.Base) error {
	if !x.Lists.Ready() {
		return nil
	}
	return x.Lists.Check(&b.Store)
}

// listsFor is how many lists some vectors call for.
func (x *Index) listsFor(vectors int) int { return lists.CountFor(vectors, x.Settings.Lists) }

// Stats describes the lists at one moment.
type Stats struct {
	lists.Counts
	Lists, BlockSize int // in use; 0 before there is a model
	Probes           int // of a default search for 10 neighbours; 0 if that scans
	Bytes            int // outside the pool
}

// Stats describes the lists.
func (x *Index) Stats(b *engine.Base) Stats {
	stats := Stats{Counts: x.Lists.Counts, Bytes: x.Lists.Bytes()}
	if x.Lists.Ready() {
		stats.Lists = x.Lists.Model.ListCount
		stats.BlockSize = x.Lists.BlockRows
	}
	usual := search{index: x, query: engine.UsualQuery(b)}
	if probes, probing := usual.firstProbes(); probing {
		stats.Probes = probes
	}
	return stats
}
