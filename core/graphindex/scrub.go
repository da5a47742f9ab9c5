package graphindex

import (
	"slices"

	"annpar/core/engine"
)

// A removed node looks this many links far for a live one.
const standInHops = 8

// ChooseStandIns gives each removed node that walks still pass through the vector of a live node near it.
// The node's links then still lead to the surroundings of the vector that it holds.
func (g *Index) ChooseStandIns(b *engine.Base, standIns []uint32) {
	isLive := func(slot uint32) bool { return standIns[slot] == slot }
	hasStandIn := func(slot uint32) bool { return standIns[slot] != engine.NoStandIn }
	qualifies := isLive
	for range standInHops {
		isComplete := true
		for slot := range uint32(b.Count) {
			if hasStandIn(slot) || b.IsFree(slot) {
				continue
			}
			links := g.Graph.Links(0, slot)
			if i := slices.IndexFunc(links, qualifies); i >= 0 {
				standIns[slot] = standIns[links[i]]
			} else {
				isComplete = false
			}
		}
		if isComplete {
			return
		}
		qualifies = hasStandIn
	}
}
