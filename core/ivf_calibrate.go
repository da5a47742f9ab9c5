package core

import (
	"math"
	"slices"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// effortPerProbe lets effort.Stages, which start at 4, start at one probe.
const effortPerProbe = 4

// listSamples leaves time for the unlike queries: each sample costs a scan of the vectors.
const listSamples = 640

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
	isDiscrete := w.isDiscrete()
	kinds, err := w.tryUnlike(effort.Depth, isDiscrete, w.probeHistory)
	if err != nil {
		return err
	}
	w.profile = effort.Profile{Unlike: effort.ListDemands(kinds), Discrete: isDiscrete}
	var stored survey
	if err := w.survey(w.sampleVectors(among, 0, min(w.sampleLimit(), listSamples)), &stored); err != nil {
		return err
	}
	return w.conclude(&stored)
}

// judge needs no search: a neighbour is found once the probes reach its list. It tallies
// what is found by the probes that a search starts with, and by those that it goes on to.
func (invertedLists) judge(w *writer, _ *scratch, r walk.Request, truth []store.Hit, result *survey) error {
	sample, scores := w.rehearsalOf(r.Query, truth), scoresOf(truth)
	var first, final effort.Tally
	for stage, complete := 0, false; stage < len(effort.Stages) && !complete; stage++ {
		probes := effort.Stages[stage] / effortPerProbe
		complete = first.Record(stage, sample.found(probes), scores)
		final.RecordEach(stage, func(k int) []store.Hit { return sample.found(sample.finalProbes(probes, k, &w.profile)) }, scores)
	}
	result.Lock()
	defer result.Unlock()
	result.tally.Add(&final)
	result.firstRound.Add(&first)
	result.probes++
	return nil
}

// probeHistory rehearses a search until it has found all true neighbours.
func (s *state) probeHistory(_ *scratch, r walk.Request, truth []store.Hit) (history effort.History, err error) {
	sample := s.rehearsalOf(r.Query, truth)
	for probes := 2; probes < len(sample.ranking); probes = probes*4/3 + 1 {
		misses := missesOf(sample.found(probes), truth)
		if misses == (effort.Misses{}) {
			break
		}
		signs := effort.Signs{Confidence: sample.confidence(probes, effort.UsualK), Breadth: probes}
		history = append(history, effort.Round{Signs: signs, Misses: misses})
	}
	return history, nil
}

// A rehearsal follows the search for a sample through the lists, by its true neighbours alone.
type rehearsal struct {
	ranking   []lists.Key
	truth     []store.Hit
	ranks     []int     // of each true neighbour's list, or -1 for the strays
	distances []float64 // of each, as evidence
	metric    store.Metric

	// These are used again by each stage of a calibration.
	hits       []store.Hit
	hitsProbes int // what hits were found by
	judged     []uint32
}

func (s *state) rehearsalOf(query []float32, truth []store.Hit) rehearsal {
	r := rehearsal{ranking: s.lists.Model.Ranking(query), truth: truth, metric: s.Metric}
	r.ranks, r.distances = make([]int, 0, len(truth)), make([]float64, 0, len(truth))
	rankOf := slices.Repeat([]int{-1}, len(r.ranking)+1)
	for rank, list := range r.ranking {
		rankOf[list.Number()] = rank
	}
	for _, hit := range truth {
		slot, _ := s.Find(hit.ID)
		r.ranks = append(r.ranks, rankOf[s.lists.Of.Items[slot]])
		r.distances = append(r.distances, lists.Distance(&s.Vectors, query, slot, hit.Score))
	}
	return r
}

// found returns the true neighbours within some probes. They last until the next call.
func (r *rehearsal) found(probes int) []store.Hit {
	if probes == r.hitsProbes {
		return r.hits
	}
	r.hits, r.hitsProbes = slices.Grow(r.hits[:0], len(r.truth)), probes
	for i, hit := range r.truth {
		if r.ranks[i] < probes {
			r.hits = append(r.hits, hit)
		}
	}
	return r.hits
}

// finalProbes is where a default search for k neighbours ends, or has found them all.
func (r *rehearsal) finalProbes(probes, k int, profile *effort.Profile) int {
	needed, enough := 0.0, slices.Max(r.ranks[:k])+1
	for probes < min(enough, len(r.ranking)) {
		confidence := r.confidence(probes, k)
		if needed == 0 {
			needed = profile.OfLists(k, effort.DefaultRecall, confidence)
		}
		next := nextProbes(probes, needed/confidence)
		if next == probes {
			break
		}
		probes = next
	}
	return probes
}

// confidence leaves out the results that are no true neighbours. Those lie in any list, so it errs little.
func (r *rehearsal) confidence(probes, k int) float64 {
	e, results := lists.Evidence{Probes: r.ranking[:probes], Next: r.ranking[probes], Ranks: r.judged[:0]}, 0
	e.IsInnerProduct = r.metric == store.InnerProduct
	for i, rank := range r.ranks {
		if results == max(k, lists.Judged) {
			break
		}
		if rank >= probes {
			continue
		}
		if results <= lists.JudgedPlace(r.metric, k) {
			e.Score = float64(r.truth[i].Score)
			e.Distance = r.distances[i]
		}
		if rank >= 0 {
			e.Ranks = append(e.Ranks, uint32(rank))
		}
		results++
	}
	r.judged = e.Ranks
	if results < lists.Judged {
		return 0
	}
	return e.Confidence()
}

func (invertedLists) usualEffort(s *state) int {
	if probes := s.probesFor(effort.UsualK, effort.DefaultRecall); probes < s.lists.Model.Lists {
		return probes * effortPerProbe
	}
	return effort.OutOfReach
}

// probesFor is how many lists it takes to find k neighbours with a recall below 1.
func (s *state) probesFor(k int, recall float64) int {
	c, listCount := &s.calibration, s.lists.Model.Lists
	if c.Size == 0 || s.Live < minCalibrated {
		return listCount
	}
	depth := float64(k) * max(float64(c.Size)/float64(s.Live), 1) // removals have spread the neighbours out
	probes := c.Measured(int(min(depth, effort.Depth)), recall) / effortPerProbe
	if depth > effort.Depth { // the lists that the neighbours fill, and those at their rim
		probes = 2*(depth-effort.Depth)*float64(listCount)/float64(s.Live) + probes*math.Sqrt(depth/effort.Depth)
	}
	return int(min(math.Ceil(probes), float64(listCount)))
}
