package core

import (
	"annpar/core/arena"
	"annpar/core/graphindex"
	"annpar/core/ivfindex"
)

// Stats describes an index at one moment.
type Stats struct {
	Config
	Count                           int
	Removed                         int // slots that removed vectors still take up
	VectorBytes, CodeBytes, IDBytes int

	// One of these is zero.
	Graph graphindex.Stats
	Lists ivfindex.Stats

	Upkeep            string // the name of the long task that is under way, if any
	UpkeepLacksMemory bool   // some is due, and has failed for want of memory or of room in the pool
}

// Stats describes the index.
func (ix *Index) Stats() (Stats, error) {
	g, err := ix.pin()
	if err != nil {
		return Stats{}, err
	}
	defer g.Release()
	b := &g.base
	stats := Stats{
		Config:            Config{Dim: b.Dim, Metric: b.Metric, Seed: b.Seed},
		Count:             b.Live,
		Removed:           b.Count - b.Live,
		VectorBytes:       arena.BytesOf(b.Vectors.Arrays()),
		CodeBytes:         arena.BytesOf(b.Codes.Arrays()) + arena.BytesOf(b.Sketch.Arrays()),
		IDBytes:           b.Records.Bytes() + b.IDs.Cells.Bytes(),
		UpkeepLacksMemory: ix.upkeep.lacksMemory.Load(),
	}
	if schedule := ix.upkeep.underWay.Load(); schedule != nil {
		stats.Upkeep = schedule.Name
	}
	g.describeKind(&stats)
	return stats, nil
}
