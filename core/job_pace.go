package core

import (
	"math"
	"time"

	"annpar/core/parallel"
)

// Nothing tells how long a job will take. So while it runs, each row has to take a little longer than the
// last, and a writer that is quicker sleeps. These delays add up to far more than any job needs, and the longest is a small share of their sum.

const (
	// The delay doubles with each doublingShare of the allowed rows, and is longestDelay from fullDelayShare of them on.
	doublingShare, fullDelayShare = 1.0 / 16, 0.75
	longestDelay                  = 8 * time.Millisecond
	// A sleep cannot be much shorter than this.
	shortestSleep = 250 * time.Microsecond
	// A call that cannot be cancelled takes no sleep that is longer than this.
	longestSleep = 10 * time.Millisecond
)

// A pacer slows the writers that outrun a job.
type pacer struct {
	written, allowed int           // rows; the deadline has come once as many are written as are allowed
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

// delayAt returns one row's delay, by the share of the allowed rows that have been written.
func delayAt(share float64) time.Duration {
	halvings := max(fullDelayShare-share, 0) / doublingShare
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
