//go:build !race

package simd

import "math/bits"

// These are read by the assembly.
var (
	// packOrders lists, for each mask of eight bits, the lanes whose bits are set.
	packOrders [256][8]byte
	// spreadOrders has, for each mask of four bits, the permutation that opens a gap among
	// some keys wherever a bit is set. A key takes two lanes.
	spreadOrders [16][8]uint32
	// bitCounts has the number of bits that are set in each nibble.
	bitCounts [16]byte
)

func init() {
	for mask := range packOrders {
		packed := 0
		for lane := range byte(8) {
			if mask&(1<<lane) != 0 {
				packOrders[mask][packed] = lane
				packed++
			}
		}
	}
	for mask := range uint(16) {
		for lane := range spreadOrders[mask] {
			key := lane / 2
			gapsBefore := bits.OnesCount(mask & (1<<key - 1))
			spreadOrders[mask][lane] = uint32(lane - 2*gapsBefore)
		}
		bitCounts[mask] = byte(bits.OnesCount(mask))
	}
}
