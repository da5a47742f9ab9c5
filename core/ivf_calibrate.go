package core

import (
	"math"

	"annpar/core/effort"
	"annpar/core/search"
	"annpar/core/store"
)

// effortPerProbe lets effort.Stages, which start at 4, start at one probe.
const effortPerProbe = 4

func (invertedLists) calibrate(w *writer) error {
	if err := w.measureProbes(); err != nil {
		return err
	}
	w.publish()
	return nil
}

// measureProbes calibrates the draft.
func (w *writer) measureProbes() error {
	if w.Live < minCalibrated {
		w.calibration = effort.Calibration{}
		return nil
	}
	among, unseen := func(slot uint32) bool { return w.Visible(slot) && heldOut(w.Records.Items[slot].ID) }, 0
	for slot := range uint32(w.Count) {
		if among(slot) {
			unseen++
		}
	}
	if unseen < w.Live/16 {
		among = w.Visible
	}
	var stored survey
	if err := w.survey(w.sampleVectors(among, 0, w.sampleLimit()), &stored); err != nil {
		return err
	}
	return w.conclude(&stored)
}

// judge needs no search: a neighbour is found once the probes reach its list.
func (invertedLists) judge(w *writer, _ *scratch, r search.Request, _ probe, truth []store.Hit, result *survey) error {
	lists := make([]uint32, len(truth))
	for i, hit := range truth {
		slot, _ := w.Find(hit.ID)
		lists[i] = w.lists.Of.Items[slot]
	}
	ranks, scores := w.lists.Model.Ranks(r.Query, lists), scoresOf(truth)
	var tally effort.Tally
	for stage, complete := 0, false; stage < len(effort.Stages) && !complete; stage++ {
		var found []store.Hit
		for i, hit := range truth {
			if ranks[i] < effort.Stages[stage]/effortPerProbe {
				found = append(found, hit)
			}
		}
		complete = tally.Record(stage, found, scores)
	}
	result.Lock()
	defer result.Unlock()
	result.tally.Add(&tally)
	result.probes++
	return nil
}

func (invertedLists) usualEffort(s *state) int {
	if probes := s.probesFor(effort.UsualK, effort.DefaultRecall); probes < s.lists.Model.Lists {
		return probes * effortPerProbe
	}
	return effort.OutOfReach
}

// probesFor is how many lists it takes to find k neighbours with a recall below 1.
func (s *state) probesFor(k int, recall float64) int {
	c, lists := &s.calibration, s.lists.Model.Lists
	if c.Size == 0 || s.Live < minCalibrated {
		return lists
	}
	depth := float64(k) * max(float64(c.Size)/float64(s.Live), 1) // removals have spread the neighbours out
	probes := c.Measured(int(min(depth, effort.Depth)), recall) / effortPerProbe
	if depth > effort.Depth { // the lists that the neighbours fill, and those at their rim
		probes = 2*(depth-effort.Depth)*float64(lists)/float64(s.Live) + probes*math.Sqrt(depth/effort.Depth)
	}
	return int(min(math.Ceil(probes), float64(lists)))
}
