//go:build baseline

package lists

import (
	"maps"
	"slices"
)

// A copier is a back end that moves a full list, where others add a block. Only the benchmark's baseline is one.
type copier interface{ GrowsByCopying() }

// growByCopying moves each list that lacks room for a demand to a larger block, if the back end is a copier.
func (l *Lists) growByCopying(demand Demand, version uint64) error {
	if _, copies := l.backend.(copier); !copies {
		return nil
	}
	for _, list := range slices.Sorted(maps.Keys(demand)) {
		c := &l.chains[list]
		if c.entries == 0 || demand[list] <= c.room() {
			continue
		}
		if err := l.rearrange(list, max(demand[list], l.BlockRows), version); err != nil {
			return err
		}
	}
	return nil
}
