package core

import "slices"

// A removed node looks this many links far for a live one.
const standInHops = 8

// chooseLinkedStandIns gives each removed node that walks still pass through the vector of a live node near it.
// The node's links then still lead to the surroundings of the vector that it holds.
func (s *saver) chooseLinkedStandIns(standIns []uint32) {
	isLive := func(slot uint32) bool { return standIns[slot] == slot }
	hasStandIn := func(slot uint32) bool { return standIns[slot] != noStandIn }
	qualifies := isLive
	for range standInHops {
		lacking := false
		for slot := range uint32(s.Count) {
			if hasStandIn(slot) || s.IsFree(slot) {
				continue
			}
			links := s.Graph.Links(0, slot)
			if i := slices.IndexFunc(links, qualifies); i >= 0 {
				standIns[slot] = standIns[links[i]]
			} else {
				lacking = true
			}
		}
		if !lacking {
			return
		}
		qualifies = hasStandIn
	}
}

// refitStaleGrids fits the codes anew if a grid's origin may tell of a vector that is gone. All rows must hold live vectors.
func (s *saver) refitStaleGrids() error {
	refitted := false
	for _, codes := range s.keptCodes() {
		if !codes.MayLeak(&s.Store) {
			continue
		}
		if err := codes.Refit(&s.Store, s.Count, s.budget); err != nil {
			return err
		}
		refitted = true
	}
	if refitted {
		s.shareCodes()
	}
	return nil
}

// shareCodes gives the file's codes to the index, so that both find the same, unless a write has come since.
func (s *saver) shareCodes() {
	ix := s.index
	if !ix.writing.TryLock() {
		return
	}
	w, err := ix.beginLockedWrite()
	if err != nil {
		return
	}
	defer w.end()
	if w.Version != s.Version {
		return
	}
	for i, codes := range w.allCodes() {
		codes.Drop(codes.Kind)
		*codes = *s.allCodes()[i]
		codes.Origin.Retain()
		codes.Rows.Retain()
	}
	w.show() // A save is no write, so saving twice gives the same bytes.
}
