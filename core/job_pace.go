package core

import (
	"math"
	"time"

	"annpar/core/team"
)

// Nothing tells how long a job will take. So while it runs, each row is delayed a little more than the
// last. The delays add up to far more than any job needs, and the longest is a small share of their sum.

const (
	// The delay doubles so many times over the rows allowed, and is longest from this share of them on.
	delayDoublings, fullDelayShare = 16, 0.75
	longestDelay                   = 8 * time.Millisecond
	// A sleep cannot be much shorter than the first, and a call that cannot be cancelled takes none longer than the second.
	shortestSleep, longestSleep = 250 * time.Microsecond, 10 * time.Millisecond
)

// A pacer slows the writers that outrun a job.
type pacer struct {
	written, allowed int           // rows
	owed             time.Duration // of the delays
}

// count takes note of a write.
func (p *pacer) count(rows int) {
	for range rows {
		p.written++
		p.owed += delayAt(float64(p.written) / float64(p.allowed))
	}
}

// delayAt is that of a row, by the share of the allowed rows that have been written.
func delayAt(share float64) time.Duration {
	halvings := max(fullDelayShare-share, 0) * delayDoublings
	return time.Duration(float64(longestDelay) * math.Exp2(-halvings))
}

// keepPace sleeps as long as is owed, or until the job has ended. It reports whether the job has ended and is due.
func (p *pacer) keepPace(ended <-chan struct{}, progress *team.Progress) (isDue bool, err error) {
	isDue = p.written >= p.allowed
	for !hasEnded(ended) {
		if !isDue && p.owed < shortestSleep {
			return false, nil
		}
		isLong := isDue || p.owed > longestSleep
		if err := progress.Err(); err != nil || isLong && progress.Postpones() {
			return false, err
		}
		start := team.Now()
		select {
		case <-ended:
		case <-time.After(min(max(p.owed, shortestSleep), longestSleep)):
		}
		p.owed = max(p.owed-(team.Now()-start), 0)
	}
	return isDue, nil
}
