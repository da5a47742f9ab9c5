//go:build trials

package main

import "annpar/core/graphindex/walk"

// A timeline follows the events of one query. It has each worker's clock, and the moments that others wait for.
type timeline struct {
	clocks [walk.MaxWorkers]clock
	// The last walk was dealt at this moment, in so many cache lines.
	dealt, dealtLines int
	lastPosted        map[uint64]int // by round
	reported          [walk.MaxWorkers]int
	invited           int // helpers, in all
	workersUsed       int // the most workers on one walk
}

func newTimeline() *timeline {
	t := &timeline{lastPosted: map[uint64]int{}, workersUsed: 1}
	t.leader().spend(serialStart, callCost)
	return t
}

// leader has the clock that the caller sees.
func (t *timeline) leader() *clock { return &t.clocks[0] }

// observe advances a worker's clock to the end of an event.
func (t *timeline) observe(e walk.Event) {
	c := &t.clocks[e.Worker]
	c.do(e.Work)
	switch e.Action {
	case walk.Invited:
		c.fetch(1) // It swaps the helper's mailbox.
		t.invited++
	case walk.Dealt:
		c.fetch(e.Lines, 1) // It writes the deal, and then the number of the walk.
		t.dealt = c.now
		t.dealtLines = e.Lines
	case walk.Joined:
		t.join(e.Worker)
	case walk.Mailed:
		c.spend(sharing, e.Lines*lineCost) // It has asked for these lines a round ahead.
	case walk.Posted:
		c.fetch(1)
		t.lastPosted[e.Round] = max(t.lastPosted[e.Round], c.now)
	case walk.Collected:
		c.waitUntil(t.lastPosted[e.Round])
		c.fetch(e.Lines)
	case walk.ReadMail, walk.TookOver:
		c.fetch(e.Lines)
	case walk.Reranked:
		c.stage = ending
	case walk.Merged:
		c.waitUntil(t.reported[e.Child])
		c.fetch(1, 1, e.Lines) // It reads the child's flag, then its report, and then its hits.
		c.spend(serialEnd, e.Hits*hitCost)
	case walk.Reported:
		c.fetch(1)
		t.reported[e.Worker] = c.now
	case walk.Finished:
		c.fetch(t.invited) // It looks at each helper's mailbox, to withdraw the job.
	}
}

func (t *timeline) join(worker int) {
	c := &t.clocks[worker]
	c.stage = walking
	t.workersUsed = max(t.workersUsed, worker+1)
	if worker > 0 {
		c.waitUntil(t.dealt)
		c.fetch(1, 1, t.dealtLines) // It reads the number of the walk, then the plan, and then the deal.
	}
}
