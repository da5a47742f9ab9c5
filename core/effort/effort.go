// Package effort turns measurements of sample queries into the effort that a recall needs.
package effort

import (
	"math"
	"slices"

	"annpar/core/store"
)

const (
	// DefaultRecall is what a search aims for unless told otherwise.
	DefaultRecall = 0.99
	// UsualK is the k that stands for all, where only one is looked at.
	UsualK = 10
	// Depth is the largest k that is measured.
	Depth = 100
	// OutOfReach is the effort for a recall that no measured effort gave.
	OutOfReach = math.MaxInt32

	// To cover sampling error, effort aims for these shares of the allowed misses. A stored
	// vector needs little margin: a walk that is kept off it meets a hole in the graph, and
	// misses more than a new query does.
	storedMargin, tunedMargin = 0.93, 0.8
	// The effort for a recall grows with about this power of the number of vectors.
	growthPower = 0.4
)

// Stages are the efforts that are measured, and ks the numbers of neighbours.
var (
	Stages = [...]int{4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512, 724, 1024, 1448, 2048, 2896, 4096, 5793, 8192, 11585}
	ks     = [...]int{1, 2, 5, UsualK, 20, 50, Depth}
	usual  = slices.Index(ks[:], UsualK)
)

// A Tally counts the true neighbours that sample queries missed, for each k and stage.
type Tally struct {
	samples int
	misses  [len(ks)][len(Stages)]int
}

// Record notes what the latest sample had found by a stage, which also stands for the later
// stages until they are recorded. truth has Depth scores. It reports whether all were found.
func (t *Tally) Record(stage int, found []store.Hit, truth []float32) (complete bool) {
	return t.RecordEach(stage, func(int) []store.Hit { return found }, truth)
}

// RecordEach is Record where what is found depends on k.
func (t *Tally) RecordEach(stage int, foundFor func(k int) []store.Hit, truth []float32) (complete bool) {
	t.samples, complete = 1, true
	for i, k := range ks {
		found, hits := foundFor(k), 0
		for hits < min(k, len(found)) && found[hits].Score <= truth[k-1] { // a tie is as good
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

// Misses is the share of the UsualK nearest that the samples missed with an effort.
func (t *Tally) Misses(effort int) float64 {
	misses := &t.misses[usual]
	before, _ := slices.BinarySearch(Stages[1:len(Stages)-1], effort)
	after := before + 1
	part := min(max(float64(effort-Stages[before])/float64(Stages[after]-Stages[before]), 0), 1)
	return ((1-part)*float64(misses[before]) + part*float64(misses[after])) / float64(t.samples*UsualK)
}

// A Curve is the share of neighbours that are missed, for each k and stage. The zero Curve asks for no effort.
type Curve [len(ks)][len(Stages)]float32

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
	const trusted, power = 12, 0.35 // on real data, the share of misses grows with about this power of k
	own, k := float64(t.misses[i][stage]), float64(ks[i])
	if k >= UsualK {
		return own
	}
	suggested := float64(t.misses[usual][stage]) * math.Pow(k/UsualK, 1+power)
	weight := own / (own + trusted*k)
	return weight*own + (1-weight)*suggested
}

// leastAfter is the fewest misses to believe of the stage after one that had some.
// Many can be taken as counted. A few may be luck, since one hard query misses several
// at once, so they fall no faster than on real data, whose last misses go slowly.
func leastAfter(misses float64, k int) float64 {
	const many, few, fall, lastFall = 10, 2, 2.4, 1.5 // a stage has √2 times the effort of the last
	unit := math.Sqrt(float64(k))
	if misses < few*unit {
		return misses / lastFall
	}
	return min(misses/fall, many*unit)
}

// Starting turns the curve of searches that go on until they are sure into one for choosing their first effort.
// first is the curve of that effort alone. It may miss a few times the share that the default recall allows. For
// a lower recall, searches go on much less than they did in the calibration, so it has to do nearly all by itself.
func (c Curve) Starting(first Curve) Curve {
	const leastWeight, leastWeightAt, fullWeightAt = 0.25, 0.032, 0.044
	for i := range c {
		for stage, share := range first[i] {
			part := min(max((share-leastWeightAt)/(fullWeightAt-leastWeightAt), 0), 1)
			weight := leastWeight + float32(part*(1-leastWeight))
			c[i][stage] = max(c[i][stage], weight*share)
		}
	}
	return c
}

// Max is a curve that asks for the effort of whichever of two needs more.
func (c Curve) Max(other Curve) Curve {
	for i := range c {
		for stage, share := range other[i] {
			c[i][stage] = max(c[i][stage], share)
		}
	}
	return c
}

// Valid reports whether the curve holds shares.
func (c *Curve) Valid() bool {
	for i := range c {
		for _, share := range c[i] {
			if !(share >= 0 && share <= 1) {
				return false
			}
		}
	}
	return true
}

// crossing is the effort at which the i-th k misses the allowed share.
func (c *Curve) crossing(i int, allowed float64) float64 {
	for stage, share := range c[i] {
		if float64(share) > allowed {
			continue
		}
		if stage == 0 || share == 0 {
			return float64(Stages[stage])
		}
		before := float64(c[i][stage-1])
		part := math.Log(before/allowed) / math.Log(before/float64(share))
		return float64(Stages[stage-1]) + part*float64(Stages[stage]-Stages[stage-1])
	}
	return OutOfReach
}

func (c *Curve) effort(k int, allowed float64) float64 {
	upper := 0
	for upper < len(ks)-1 && ks[upper] < k {
		upper++
	}
	high := c.crossing(upper, allowed)
	if ks[upper] == k {
		return high
	}
	if k > Depth { // effort is concave in k, so a straight line errs on the safe side
		slope := (high - c.crossing(usual, allowed)) / (Depth - UsualK)
		return high + max(slope, 1)*float64(k-Depth)
	}
	low := c.crossing(upper-1, allowed)
	return low + (high-low)*float64(k-ks[upper-1])/float64(ks[upper]-ks[upper-1])
}

// A Calibration is what an index has measured of itself.
type Calibration struct {
	Size      int64  // how many vectors there were; 0 if it has not measured
	Changed   int64  // how many have been added, replaced or removed since
	NextCheck int64  // the Changed at which a few samples should confirm it
	Version   uint64 // of the index, when it measured
	// Stored is for queries like the stored vectors, and Tuned for the user's own.
	Stored, Tuned Curve
}

// Due reports whether the index has changed enough to be measured again.
func (c *Calibration) Due() bool { return 2*c.Changed >= c.Size }

// CheckDue reports whether a few samples should confirm the calibration.
func (c *Calibration) CheckDue() bool { return c.Changed >= c.NextCheck }

// Checked sets the next check: soon after a calibration, and then after each sixteenth of the index.
func (c *Calibration) Checked() {
	c.NextCheck = c.Changed + max(64, c.Size/128, min(c.Changed, c.Size/16))
}

// Expire makes the calibration due.
func (c *Calibration) Expire() { c.Changed = max(c.Changed, (c.Size+1)/2) }

// After returns a calibration that was made from a snapshot, with the changes between the one there and the latest.
func (c Calibration) After(atSnapshot, latest *Calibration) Calibration {
	c.Changed += latest.Changed - atSnapshot.Changed
	if latest.NextCheck < atSnapshot.NextCheck { // a write has called for a check
		c.NextCheck = latest.NextCheck
	}
	return c
}

// Measured is the effort that the samples took for k neighbours, up to Depth, where stored vectors are fair samples.
func (c *Calibration) Measured(k int, recall float64) float64 {
	allowed := tunedMargin * (1 - recall)
	return max(c.Stored.effort(k, allowed), c.Tuned.effort(k, allowed))
}

// Effort is what it takes a walk to find k neighbours among size vectors with a recall below 1.
func (c *Calibration) Effort(k, size int, recall float64) int {
	var effort float64
	if allowed := 1 - recall; c.Changed < c.Size {
		effort = max(c.Stored.effort(k, storedMargin*allowed), c.Tuned.effort(k, tunedMargin*allowed))
		if int64(size) > c.Size {
			effort *= math.Pow(float64(size)/float64(c.Size), growthPower)
		}
	} else { // a generous guess, for the moments before the next measurement
		effort = float64(3*k+300) * math.Sqrt((1-DefaultRecall)/allowed)
	}
	return max(k, int(min(math.Ceil(effort), OutOfReach)))
}
