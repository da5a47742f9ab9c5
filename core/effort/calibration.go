package effort

import "math"

const (
	// To cover sampling error, effort aims for these shares of the allowed misses. A stored
	// vector needs little margin: a walk that is kept off it meets a hole in the graph, and
	// misses more than a new query does.
	storedMargin = 0.93
	tunedMargin  = 0.8
	// The effort for a recall grows with about this power of the number of vectors.
	growthPower = 0.4
)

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

// MarkChecked sets the next check: soon after a calibration, and then after each sixteenth of the index.
func (c *Calibration) MarkChecked() {
	shortestGap := max(64, c.Size/128)
	doublingGap := min(c.Changed, c.Size/16)
	c.NextCheck = c.Changed + max(shortestGap, doublingGap)
}

// Expire makes the calibration due.
func (c *Calibration) Expire() { c.Changed = max(c.Changed, (c.Size+1)/2) }

// After brings a calibration that was measured on a snapshot up to date. atSnapshot and latest
// are the index's own calibration, then and now, and so tell what has changed meanwhile.
func (c Calibration) After(atSnapshot, latest *Calibration) Calibration {
	c.Changed += latest.Changed - atSnapshot.Changed
	if latest.NextCheck < atSnapshot.NextCheck { // A write has called for a check.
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
	allowed := 1 - recall
	if c.Changed < c.Size {
		effort = max(c.Stored.effort(k, storedMargin*allowed), c.Tuned.effort(k, tunedMargin*allowed))
		if int64(size) > c.Size {
			effort *= math.Pow(float64(size)/float64(c.Size), growthPower)
		}
	} else {
		// Too much has changed. This generous guess serves until the next measurement.
		effort = float64(3*k+300) * math.Sqrt((1-DefaultRecall)/allowed)
	}
	return max(k, int(min(math.Ceil(effort), OutOfReach)))
}
