package engine

import (
	"annpar/core/store"
	"annpar/core/vectors"
)

// These are rough fixed costs in nanoseconds. They steer choices that must repeat, so no clock may.
const (
	// CacheBytes is about how much of an index stays in the processor's caches.
	CacheBytes = 16 << 20

	scanRowCost = 2
	// ScanByteCost is that of a byte in a row that follows the last, and FetchByteCost in any other row.
	ScanByteCost, FetchByteCost = 0.025, 0.06
	streamedByteCost            = 0.035 // more for each byte, once the rows are past CacheBytes
	skipCost                    = 8     // more for each row of a scan that does not follow the last
	// RerankRowCost is for each result of a scan of codes, with its place in the queue.
	RerankRowCost = 60
	// MaskWordCost is for 64 slots of a filter.
	MaskWordCost = 1

	// One query is shared among threads from SharedCost on, or from WakeUpCost if the helpers sleep.
	SharedCost = 70_000
	WakeUpCost = 200_000
	// threadCost is the least work that repays starting a thread.
	threadCost = 100_000
)

// ScanCosts estimates the scans for one query.
type ScanCosts struct {
	Slots, Matching int
	// ValueBytes is the size of a row of values, and ScannedBytes that of the coarsest row that a scan may read.
	ValueBytes, ScannedBytes float64
}

// ScanCosts are for the vectors that a mask permits.
func (b *Base) ScanCosts(mask *store.Mask) ScanCosts {
	scanned := b.Coarsest(max(b.FirstPrecision(), vectors.Codes))
	return ScanCosts{
		Slots:        b.Count,
		Matching:     b.Matching(mask),
		ValueBytes:   float64(b.RowBytes()),
		ScannedBytes: float64(b.RowBytesIn(scanned)),
	}
}

// Scan is the cheaper of a scan of the values and one of the codes, for k results.
func (c ScanCosts) Scan(k int) float64 {
	reranking := float64(2*k+20) * (RerankRowCost + FetchByteCost*c.ValueBytes)
	return min(c.ExactScan(), c.scanOf(c.ScannedBytes)+reranking)
}

// ExactScan reads the values.
func (c ScanCosts) ExactScan() float64 { return c.scanOf(c.ValueBytes) }

// GroupScan is one query's part in a scan that a whole group shares.
func (c ScanCosts) GroupScan() float64 {
	return float64(c.Matching) * (scanRowCost + ScanByteCost*c.ScannedBytes)
}

func (c ScanCosts) scanOf(rowBytes float64) float64 {
	rows := float64(c.Matching)
	rowCost := scanRowCost + ScanByteCost*rowBytes + skipCost*(1-rows/float64(c.Slots))
	if rows*rowBytes > CacheBytes {
		rowCost += streamedByteCost * rowBytes
	}
	maskWords := min(c.Slots-c.Matching, c.Slots/64, 8*c.Matching)
	return rows*rowCost + MaskWordCost*float64(maskWords)
}
