package team

import (
	"sync/atomic"
	"time"
)

// Nothing tells a process how many of its cores others are using, but its threads notice when they lose theirs.
// So helpers behave as senders on a network do: each loss leaves more cores alone, and they are tried again by and by.

const (
	// Cores are left alone for this many times what a loss has cost, within limits, so losses stay a small share of the time.
	restPerLostTime           = 40
	shortestRest, longestRest = 10 * time.Millisecond, time.Second
	// Losses this close together most likely have one cause.
	sameLossTime = time.Millisecond
)

// A shortage is how many cores are left alone since the last loss of one.
type shortage struct {
	cores       int
	since, rest time.Duration
}

var lastShortage atomic.Pointer[shortage]

// coresAt is how many cores to leave alone at a time. After each rest, a quarter of them are tried again.
func (s *shortage) coresAt(now time.Duration) int {
	if s == nil {
		return 0
	}
	cores := s.cores
	for end := s.since + s.rest; end <= now && cores > 0; end += s.rest {
		cores = cores * 3 / 4
	}
	return cores
}

// after is the shortage that follows from another loss of one of some cpus, which has cost some time.
func (s *shortage) after(now, lost time.Duration, cpus int) *shortage {
	rest := min(max(lost*restPerLostTime, shortestRest), longestRest)
	if s != nil && now-s.since < sameLossTime {
		return &shortage{s.cores, s.since, max(s.rest, rest)}
	}
	return &shortage{min(2*s.coresAt(now)+1, cpus), now, rest}
}

// busyCores is about how many cores other processes are using.
func busyCores(now time.Duration) int { return lastShortage.Load().coresAt(now) }

// ReportStall records that a thread lost its core, most likely to another process, and how much time was lost by that.
func ReportStall(lost time.Duration) {
	lastShortage.Store(lastShortage.Load().after(Now(), lost, CPUs))
}
