// Package graphindex is the kind of index that walks a proximity graph: HNSW, or an NSG.
//
// It decides when to link, sweep, calibrate, walk or scan. Package graph stores the links,
// package build chooses them, and package walk is the beam search.
package graphindex

import (
	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
)

// Limits on the settings.
const (
	MinDegree, MaxDegree = 4, 512
	MaxEfConstruction    = 1 << 14
)

// Settings are fixed for the life of an index.
type Settings struct {
	Degree         int
	EfConstruction int
	NSG            bool // and else HNSW
	Coding         Coding
	Element        simd.Element // of the stored vectors
}

// Check refuses settings that no index can have.
func (s Settings) Check() error {
	return engine.CheckRanges(
		engine.InRange("degree", s.Degree, MinDegree, MaxDegree),
		engine.InRange("ef_construction", s.EfConstruction, 1, MaxEfConstruction),
		engine.InRange("codes", int(s.Coding), 0, int(AutoCodes)),
		engine.InRange("dtype", int(s.Element), 0, int(simd.ElementCount)-1),
	)
}

// An Index is a graph over a base, as of one version. It is an engine.Kind.
type Index struct {
	engine.NoExtraSteps
	Graph          graph.Graph
	efConstruction int
	coding         Coding
	findings
}

// Findings are what calibration has measured of a graph, besides what the base holds.
type findings struct {
	falloff     float32              // as in walk.Options
	profileRows int64                // how many rows a walk scores at profileEf; 0 until it is measured
	centre      arena.Array[float32] // of the vectors, padded; under inner product there is none
	centrality  effort.Centrality
}

// New makes an empty index, and readies an empty base for it.
func New(b *engine.Base, s Settings) Index {
	b.Element = s.Element
	b.Sketch.Kind = s.Coding.sketchKind()
	g := Index{efConstruction: s.EfConstruction, coding: s.Coding}
	g.Graph.Degree = s.Degree
	g.Graph.NSG = s.NSG
	return g
}

// Settings are those that the index was made with.
func (g *Index) Settings(b *engine.Base) Settings {
	return Settings{Degree: g.Graph.Degree, EfConstruction: g.efConstruction, NSG: g.Graph.NSG, Coding: g.coding, Element: b.Element}
}

// Arrays lists the memory held.
func (g *Index) Arrays() []arena.Shared { return append(g.Graph.Arrays(), &g.centre) }

// Stats describes a graph at one moment.
type Stats struct {
	Levels    int
	Ef        int // of a default search for 10 neighbours; 0 if that scans
	LinkBytes int
	Reads     Coding // what a walk reads just now
}

// Stats describes the graph.
func (g *Index) Stats(b *engine.Base) Stats {
	stats := Stats{Levels: g.Graph.Levels, LinkBytes: arena.BytesOf(g.Graph.Arrays()), Reads: g.reads(b)}
	usual := g.newSearch(engine.UsualQuery(b))
	if first, walks := usual.firstRoute(); walks {
		stats.Ef = first.ef
	}
	return stats
}
