package graphindex

import (
	"cmp"
	"math"

	"annpar/core/engine"
	"annpar/core/quant"
	"annpar/core/store"
	"annpar/core/vectors"
)

// These are rough fixed costs in nanoseconds, like those of package engine.
const (
	walkRowCost  = 8
	missCost     = 8  // more for each row, once a walk's memory is past engine.CacheBytes
	listCost     = 70 // for each node that an ACORN walk looks through
	rotationCost = 2  // for each value of a query that meets a sketch
	// Each thread of a shared walk gets at least this much to do.
	walkerCost = 10_000
)

const (
	// Calibration counts the rows that a walk with this ef scores. Until then, they are taken to be typicalRows.
	profileEf, typicalRows = 64, 1200
	// The rows scored grow with this power of ef.
	rowsPower = 0.85
	// An ACORN walk first makes a plain one with about this ef.
	scoutEf = 24
)

// A sketch's bytes take more arithmetic, and so count this many times.
var byteWeights = [...]float64{quant.Bytes: 1, quant.Nibbles: 1.5, quant.Bits: 2}

// costs estimates the ways to answer one query.
type costs struct {
	engine.ScanCosts
	linked      int     // how many nodes walks pass through
	profileRows float64 // scored at profileEf
	row         float64 // the cost of each that is scored
}

// costs are for the vectors that a mask permits.
func (g *Index) costs(b *engine.Base, mask *store.Mask) costs { return g.costsOn(b, &b.View, mask) }

// unfilteredCosts are for all vectors.
func (g *Index) unfilteredCosts(b *engine.Base) costs { return g.costs(b, &store.Mask{}) }

// costsOn takes a view that may differ from the base's own in its sketch.
func (g *Index) costsOn(b *engine.Base, view *vectors.View, mask *store.Mask) costs {
	c := costs{ScanCosts: b.ScanCosts(mask), linked: b.Linked(), profileRows: float64(cmp.Or(g.profileRows, typicalRows))}
	precision, weight := view.Coarsest(b.FirstPrecision()), 1.0
	if precision == vectors.Sketch {
		weight = byteWeights[view.Sketch.Kind]
	}
	c.row = walkRowCost + engine.FetchByteCost*weight*float64(view.RowBytesIn(precision))
	linkBytes := float64(4 * g.Graph.Degree)
	if float64(b.Count)*(c.ScannedBytes+linkBytes) > engine.CacheBytes {
		c.row += missCost
	}
	return c
}

func (c costs) rowsScored(ef int) float64 {
	rows := c.profileRows * math.Pow(float64(ef+8)/(profileEf+8), rowsPower)
	return max(min(rows, float64(c.Slots)), float64(ef))
}

func (c costs) walk(ef int) float64 { return c.rowsScored(ef) * c.row }

// acornWalk scores the permitted share of what lies two links out, which is some six times what lies one link out.
func (c costs) acornWalk(ef int) float64 {
	share := float64(c.Matching) / float64(c.linked)
	near := c.rowsScored(ef)
	scored := min(near*share*(1+6*(1-share)), float64(c.Matching))
	return c.walk(scoutEf) + scored*c.row + near*(1-share)*listCost + 2*engine.MaskWordCost*float64(c.Slots/64)
}

// rereadingCost is that of looking at a candidate again, in a row of some size.
func rereadingCost(rowBytes int) float64 {
	return walkRowCost + missCost + engine.FetchByteCost*float64(rowBytes)
}
