package effort

import (
	"math"
	"slices"

	"annpar/core/store"
)

// A Tally counts the true neighbours that sample queries missed, for each k and stage.
type Tally struct {
	samples int
	misses  [len(ks)][len(Stages)]int
}

// Record notes what a tally's one sample had found by a stage. That also stands for the later stages
// until they are recorded. truth has the Depth best scores. Record reports whether all were found.
func (t *Tally) Record(stage int, found []store.Hit, truth []float32) (complete bool) {
	return t.RecordEach(stage, func(int) []store.Hit { return found }, truth)
}

// RecordEach is Record where what is found depends on k.
func (t *Tally) RecordEach(stage int, foundFor func(k int) []store.Hit, truth []float32) (complete bool) {
	t.samples = 1
	complete = true
	for i, k := range ks {
		found := foundFor(k)
		hits := 0
		// A hit that ties with the k-th true neighbour is as good as that.
		for hits < min(k, len(found)) && found[hits].Score <= truth[k-1] {
			hits++
		}
		for later := stage; later < len(Stages); later++ {
			t.misses[i][later] = k - hits
		}
		complete = complete && hits == k
	}
	return complete
}

// Add takes in the samples of another tally.
func (t *Tally) Add(other *Tally) {
	t.samples += other.samples
	for i := range t.misses {
		for stage, misses := range other.misses[i] {
			t.misses[i][stage] += misses
		}
	}
}

// Misses is the share of the UsualK nearest that the samples missed with an effort. It interpolates between two stages.
func (t *Tally) Misses(effort int) float64 {
	misses := &t.misses[usualIndex]
	before, _ := slices.BinarySearch(Stages[1:len(Stages)-1], effort)
	after := before + 1
	part := min(max(float64(effort-Stages[before])/float64(Stages[after]-Stages[before]), 0), 1)
	return ((1-part)*float64(misses[before]) + part*float64(misses[after])) / float64(t.samples*UsualK)
}

// Curve estimates the shares.
func (t *Tally) Curve() (curve Curve) {
	if t.samples == 0 {
		return curve
	}
	for i, k := range ks {
		least := 1.0
		for stage := range Stages {
			expected := max(t.smoothed(i, stage), least)
			curve[i][stage] = float32(expected / float64(t.samples*k))
			least = leastAfter(expected, k)
		}
	}
	return curve
}

// smoothed is the misses at the i-th k. A small k has too few to go by, so the
// fewer they are, the more they lean on what those at UsualK suggest.
func (t *Tally) smoothed(i, stage int) float64 {
	// With so many misses for each neighbour, the count and the suggestion weigh the same.
	const trusted = 12
	// On real data, the share of misses grows with about this power of k.
	const power = 0.35
	own := float64(t.misses[i][stage])
	k := float64(ks[i])
	if k >= UsualK {
		return own
	}
	suggested := float64(t.misses[usualIndex][stage]) * math.Pow(k/UsualK, 1+power)
	weight := own / (own + trusted*k)
	return weight*own + (1-weight)*suggested
}

// leastAfter is the fewest misses to believe of the stage after one that had some.
// Many can be taken as counted. A few may be luck, since one hard query misses several
// at once, so they fall no faster than on real data, whose last misses go slowly.
func leastAfter(misses float64, k int) float64 {
	// These numbers of misses are in units of √k.
	const many, few = 10, 2
	// Misses fall by at most these factors in a stage, the second once they are few.
	const fall, lastFall = 2.4, 1.5
	unit := math.Sqrt(float64(k))
	if misses < few*unit {
		return misses / lastFall
	}
	return min(misses/fall, many*unit)
}
