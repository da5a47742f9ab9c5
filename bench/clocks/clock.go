//go:build trials

package main

import "annpar/core/graphindex/walk"

// A part is something that time is spent on.
type part int

const (
	serialStart part = iota
	scoring
	links
	sharing
	waiting
	serialEnd
	partCount
)

var partNames = [partCount]string{"serial start", "scoring", "links", "cache lines", "waiting", "serial end"}

// A stage is how far a worker is in a query.
type stage int

const (
	starting stage = iota // The leader has not yet dealt a walk.
	walking               // All work on their shares.
	ending                // Hits are merged, and the leader judges them.
)

// A clock is one worker's modelled time in nanoseconds.
type clock struct {
	now   int
	spent [partCount]int
	stage stage
}

// spend advances the clock. Outside the shared walk, all but waiting counts as serial.
func (c *clock) spend(p part, nanoseconds int) {
	switch {
	case p == waiting:
	case c.stage == starting:
		p = serialStart
	case c.stage == ending:
		p = serialEnd
	}
	c.now += nanoseconds
	c.spent[p] += nanoseconds
}

func (c *clock) waitUntil(moment int) { c.spend(waiting, max(moment-c.now, 0)) }

// fetch takes lines from other cores. Each argument is a group that cannot be asked for until the last has come.
func (c *clock) fetch(groups ...int) {
	for _, lines := range groups {
		c.spend(sharing, fetchCost(lines))
	}
}

// do charges for some work. The batches of lists count as scoring too, since they are not told apart.
func (c *clock) do(work walk.Work) {
	c.spend(scoring, work.Batches*batchCost)
	c.spend(scoring, work.Rows*rowCost)
	c.spend(scoring, work.Reranked*rerankCost)
	c.spend(links, work.Lists*listCost)
	c.spend(links, work.Links*linkCost)
}
