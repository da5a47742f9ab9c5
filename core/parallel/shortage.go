package parallel

import (
	"sync/atomic"
	"time"
)

// Nothing tells a process how many of its cores others are using, but its threads notice when they lose theirs.
// So helpers behave as senders on a network do: each loss leaves more cores alone, and they are tried again by and by.

const (
	// A lone loss is most likely to a brief task, and calls for the shortest rest.
	shortestRest, longestRest = 5 * time.Millisecond, time.Second
	// After another, the rest is this many times what that has cost, so that losses stay a small share of the time.
	restPerLostTime = 40
	// A loss that begins this soon after the last has the same cause.
	sameCauseTime = 500 * time.Microsecond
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
	isLone := s.coresAt(now-rest) == 0
	if isLone {
		return &shortage{cores: 1, since: now, rest: shortestRest}
	}
	hasSameCause := now-lost < s.since+sameCauseTime && s.coresAt(now) == s.cores
	if hasSameCause {
		return s
	}
	return &shortage{cores: min(2*s.coresAt(now)+1, cpus), since: now, rest: rest}
}

// busyCores is about how many cores other processes are using.
func busyCores(now time.Duration) int { return lastShortage.Load().coresAt(now) }

// ReportStall records that a thread lost its core, most likely to another process, and how much time was lost by that.
func ReportStall(lost time.Duration) {
	lastShortage.Store(lastShortage.Load().after(Now(), lost, CPUs))
}
