package core

import (
	"cmp"
	"math"

	"annpar/core/store"
)

// Rough fixed costs in nanoseconds. They steer choices that must repeat, so no clock may.
const (
	cacheBytes = 16 << 20

	scanRowCost      = 2
	scanByteCost     = 0.025
	streamedByteCost = 0.035 // more for each byte, once the rows are past cacheBytes
	skipCost         = 8     // more for each row that does not follow the last
	rescoreRowCost   = 60    // for each result of a scan of codes, with its place in the queue

	walkRowCost  = 12
	walkByteCost = 0.06
	missCost     = 15 // more for each row, once a walk's memory is past cacheBytes
	listCost     = 70 // for each node that a narrow walk looks through
	maskWordCost = 1

	// A walk is shared from sharedCost on, or from wakeUpCost if the helpers sleep.
	sharedCost = 120_000
	wakeUpCost = 250_000
	// Each of its threads gets at least this much to do, and this much of the queue.
	workerCost = 25_000
	workerBeam = 16
	// threadCost is the least work that repays starting a thread.
	threadCost = 100_000
)

// A walkProfile is what calibration has counted of the walks in an index.
type walkProfile struct {
	Rows     int64 // how many are scored at profileEf
	OnFloats bool  // whether the codes are too coarse for most queries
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
	floats   bool
}

func (s *state) costs(mask *store.Mask) costs {
	return costs{s, s.Matching(mask), s.walks.OnFloats || !s.Codes.Ready()}
}

func (c costs) rowBytes() float64 {
	if c.floats {
		return float64(4 * c.Width())
	}
	return float64(c.Codes.Width)
}

func (c costs) scanOf(rowBytes float64) float64 {
	rows := float64(c.matching)
	cost := scanRowCost + scanByteCost*rowBytes + skipCost*(1-rows/float64(c.Count))
	if rows*rowBytes > cacheBytes {
		cost += streamedByteCost * rowBytes
	}
	return rows*cost + maskWordCost*float64(min(c.Count-c.matching, c.Count/64, 8*c.matching))
}

func (c costs) floatScan() float64 { return c.scanOf(float64(4 * c.Width())) }

// groupScan is one query's part in a scan that a whole group shares.
func (c costs) groupScan() float64 {
	return float64(c.matching) * (scanRowCost + scanByteCost*c.rowBytes())
}

// scan is the cheaper of a scan of floats and one of codes, for k results.
func (c costs) scan(k int) float64 {
	rescoring := float64(2*k+20) * (rescoreRowCost + walkByteCost*float64(4*c.Width()))
	return min(c.floatScan(), c.scanOf(c.rowBytes())+rescoring)
}

func (c costs) rowsScored(ef int) float64 {
	rows := float64(cmp.Or(c.walks.Rows, typicalRows)) * math.Pow(float64(ef+8)/(profileEf+8), rowsPower)
	return max(min(rows, float64(c.Count)), float64(ef))
}

func (c costs) rowCost() float64 {
	cost := walkRowCost + walkByteCost*c.rowBytes()
	if float64(c.Count)*(c.rowBytes()+float64(4*c.Graph.Degree)) > cacheBytes {
		cost += missCost
	}
	return cost
}

func (c costs) walk(ef int) float64 { return c.rowsScored(ef) * c.rowCost() }

// narrowWalk scores the permitted share of what lies two links out, some six times what lies one link out.
func (c costs) narrowWalk(ef int) float64 {
	share, near := float64(c.matching)/float64(c.Linked()), c.rowsScored(ef)
	scored := min(near*share*(1+6*(1-share)), float64(c.matching))
	return c.walk(24) + scored*c.rowCost() + near*(1-share)*listCost + 2*maskWordCost*float64(c.Count/64)
}
