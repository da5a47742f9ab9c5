package core

import (
	"cmp"
	"math"

	"annpar/core/graphindex/walk"
	"annpar/core/quant"
	"annpar/core/store"
	"annpar/core/tuning"
)

// Rough fixed costs in nanoseconds. They steer choices that must repeat, so no clock may.
const (
	cacheBytes = 16 << 20

	scanRowCost      = 2
	scanByteCost     = 0.025
	streamedByteCost = 0.035 // more for each byte, once the rows are past cacheBytes
	skipCost         = 8     // more for each row that does not follow the last
	rescoreRowCost   = 60    // for each result of a scan of codes, with its place in the queue

	walkRowCost  = 8
	walkByteCost = 0.06
	missCost     = 8  // more for each row, once a walk's memory is past cacheBytes
	listCost     = 70 // for each node that a narrow walk looks through
	maskWordCost = 1
	rotationCost = 2 // for each value of a query that meets a sketch

	// A walk is shared from sharedCost on, or from wakeUpCost if the helpers sleep.
	sharedCost = 70_000
	wakeUpCost = 200_000
	// Each of its threads gets at least this much to do.
	walkerCost = 10_000
	// Each thread on a query of the lists gets at least this much.
	workerCost = 20_000
	// threadCost is the least work that repays starting a thread.
	threadCost = 100_000
)

// Each thread of a shared walk gets at least this much of the queue.
var workerBeam = tuning.Int("WORKER_BEAM", 16)

// A walkProfile is what calibration has counted of the walks in an index.
type walkProfile struct {
	Rows     int64 // how many are scored at profileEf
	OnFloats bool  // whether the codes are too coarse for most queries
}

// precisionOn is what searches of a view start on.
func (s *state) precisionOn(view *walk.View) walk.Precision {
	if s.walks.OnFloats {
		return walk.Values
	}
	return view.Coarsest(walk.Sketch)
}

const (
	profileEf   = 64
	typicalRows = 1200
	// The rows scored grow with this power of ef.
	rowsPower = 0.85
)

// costs estimates the ways to answer one query.
type costs struct {
	*state
	matching int
	// These are the sizes of the rows that a walk and a scan read.
	walkBytes, scanBytes float64
	// A sketch's bytes take more arithmetic, and so count this many times.
	weight float64
}

var kindWeights = [...]float64{quant.Bytes: 1, quant.Nibbles: 1.5, quant.Bits: 2}

func (s *state) costs(mask *store.Mask) costs { return s.costsOn(&s.View, mask) }

// costsOn takes a view that may differ from the state's own in its sketch.
func (s *state) costsOn(view *walk.View, mask *store.Mask) costs {
	p := s.precisionOn(view)
	c := costs{s, s.Matching(mask), float64(rowBytes(view, p)), float64(rowBytes(view, view.Coarsest(max(p, walk.Codes)))), 1}
	if p == walk.Sketch {
		c.weight = kindWeights[view.Sketch.Kind]
	}
	return c
}

func (c costs) scanOf(rowBytes float64) float64 {
	rows := float64(c.matching)
	cost := scanRowCost + scanByteCost*rowBytes + skipCost*(1-rows/float64(c.Count))
	if rows*rowBytes > cacheBytes {
		cost += streamedByteCost * rowBytes
	}
	return rows*cost + maskWordCost*float64(min(c.Count-c.matching, c.Count/64, 8*c.matching))
}

func (c costs) floatScan() float64 { return c.scanOf(float64(c.RowBytes())) }

// groupScan is one query's part in a scan that a whole group shares.
func (c costs) groupScan() float64 {
	return float64(c.matching) * (scanRowCost + scanByteCost*c.scanBytes)
}

// scan is the cheaper of a scan of floats and one of codes, for k results.
func (c costs) scan(k int) float64 {
	rescoring := float64(2*k+20) * (rescoreRowCost + walkByteCost*float64(c.RowBytes()))
	return min(c.floatScan(), c.scanOf(c.scanBytes)+rescoring)
}

func (c costs) rowsScored(ef int) float64 {
	rows := float64(cmp.Or(c.walks.Rows, typicalRows)) * math.Pow(float64(ef+8)/(profileEf+8), rowsPower)
	return max(min(rows, float64(c.Count)), float64(ef))
}

func (c costs) rowCost() float64 {
	cost := walkRowCost + walkByteCost*c.weight*c.walkBytes
	if float64(c.Count)*(c.scanBytes+float64(4*c.Graph.Degree)) > cacheBytes {
		cost += missCost
	}
	return cost
}

// rereading is the cost of looking at a candidate again, in a row of a size.
func (costs) rereading(rowBytes int) float64 {
	return walkRowCost + missCost + walkByteCost*float64(rowBytes)
}

func (c costs) walk(ef int) float64 { return c.rowsScored(ef) * c.rowCost() }

// narrowWalk scores the permitted share of what lies two links out, some six times what lies one link out.
func (c costs) narrowWalk(ef int) float64 {
	share, near := float64(c.matching)/float64(c.Linked()), c.rowsScored(ef)
	scored := min(near*share*(1+6*(1-share)), float64(c.matching))
	return c.walk(24) + scored*c.rowCost() + near*(1-share)*listCost + 2*maskWordCost*float64(c.Count/64)
}
