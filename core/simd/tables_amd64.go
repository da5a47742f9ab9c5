//go:build !race

package simd

import "math/bits"

// These are read by the assembly.
var (
	// packOrders lists the lanes that each mask of eight has.
	packOrders [256][8]byte
	// spreadOrders opens the gaps that a mask of four has among some keys, each of two lanes.
	spreadOrders [16][8]uint32
	bitCounts    [16]byte
)

func init() {
	for mask := range packOrders {
		for i, rest := 0, uint(mask); rest != 0; i, rest = i+1, rest&(rest-1) {
			packOrders[mask][i] = byte(bits.TrailingZeros(rest))
		}
	}
	for mask := range uint(16) {
		for lane := range spreadOrders[mask] {
			spreadOrders[mask][lane] = uint32(lane - 2*bits.OnesCount(mask&(1<<(lane/2)-1)))
		}
		bitCounts[mask] = byte(bits.OnesCount(mask))
	}
}
