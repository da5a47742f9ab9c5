package core

import (
	"math"
	"time"

	"annpar/core/parallel"
)

// Nothing tells how long a job will take. So while it runs, each row has to take a little longer than the
// last, and a writer that is quicker sleeps. These delays add up to far more than any job needs, and the longest is a small share of their sum.

const (
	// The delay doubles so many times over the rows allowed, and is longest from this share of them on.
	delayDoublings, fullDelayShare = 16, 0.75
	longestDelay                   = 8 * time.Millisecond
	// A sleep cannot be much shorter than the first, and a call that cannot be cancelled takes none longer than the second.
	shortestSleep, longestSleep = 250 * time.Microsecond, 10 * time.Millisecond
)

// A pacer slows the writers that outrun a job.
type pacer struct {
	written, allowed int           // rows; with the last of those allowed comes the deadline
	until            time.Duration // when the next may be written
}

// count takes note of a write.
func (p *pacer) count(rows int) {
	for range rows {
		p.written++
		p.until += delayAt(float64(p.written) / float64(p.allowed))
	}
	p.until = max(p.until, parallel.Now())
}

// delayAt is that of a row, by the share of the allowed rows that have been written.
func delayAt(share float64) time.Duration {
	halvings := max(fullDelayShare-share, 0) * delayDoublings
	return time.Duration(float64(longestDelay) * math.Exp2(-halvings))
}

// keepPace sleeps until the next row may be written, or the job has ended. It reports whether the job has ended and its deadline has come.
func (p *pacer) keepPace(ended <-chan struct{}, progress *parallel.Progress) (isReady bool, err error) {
	isAtDeadline := p.written >= p.allowed
	for !isClosed(ended) {
		owed := p.until - parallel.Now()
		if !isAtDeadline && owed < shortestSleep {
			return false, nil
		}
		isLong := isAtDeadline || owed > longestSleep
		if err := progress.Err(); err != nil || isLong && progress.Postpones() {
			return false, err
		}
		select {
		case <-ended:
		case <-time.After(min(max(owed, shortestSleep), longestSleep)):
		}
	}
	return isAtDeadline, nil
}
