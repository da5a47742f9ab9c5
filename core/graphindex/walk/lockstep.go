package walk

import (
	"iter"

	"annpar/core/vectors"
)

// A Lockstep is a Searcher whose workers take turns on the calling thread, whatever the cores. It counts their work.
type Lockstep struct {
	Searcher
	// Absent, if set, keeps a worker out of a round.
	Absent func(round, worker int) bool
	// Observe, if set, is told what the workers do. Finish must then follow each query.
	Observe func(Event)
	// Rationed gives a walk only as many workers as it would get on idle cores, and not all that are asked for.
	Rationed bool

	// In a round each worker takes one step. The descent through the upper levels is counted too.
	Rounds, Scored int

	round   int
	helpers [MaxWorkers - 1]worker
	turns   []func() (struct{}, bool) // each resumes a helper
}

// Release frees its memory.
func (l *Lockstep) Release() {
	l.Searcher.Release()
	for i := range l.helpers {
		l.helpers[i].release()
	}
}

// Ready returns the searcher, set up to take its helpers from the Lockstep.
func (l *Lockstep) Ready() *Searcher {
	if l.crew == nil {
		l.crew = newCrew()
	}
	l.crew.staff, l.yield = (*lockstepStaff)(l), l.takeTurns
	l.observe = l.Observe
	return &l.Searcher
}

// Finish tells the observer of the leader's last work on a query.
func (l *Lockstep) Finish() { l.Observe(l.event(Finished)) }

// Search is Searcher.Search.
func (l *Lockstep) Search(r *Request) (vectors.Answer, error) {
	s := l.Ready()
	defer s.Dismiss()
	if sparse, err := s.Walk(r); sparse.Sparse || err != nil {
		return sparse, err
	}
	if s.helped {
		l.Rounds += s.table.stepsAlone + l.round
		for i := range s.table.seats {
			l.Scored += len(s.table.seats[i].worker.trail)
		}
	} else {
		l.Rounds += s.Steps
		l.Scored += s.Scored
	}
	return s.Conclude(), nil
}

// takeTurns lets the helpers go on until it is the leader's turn again.
func (l *Lockstep) takeTurns() {
	for {
		for i, resume := range l.turns {
			if !l.isAbsent(i + 1) {
				resume()
			}
		}
		l.round++
		if !l.isAbsent(0) {
			return
		}
	}
}

func (l *Lockstep) isAbsent(worker int) bool { return l.Absent != nil && l.Absent(l.round, worker) }

// A lockstepStaff runs each helper as a coroutine.
type lockstepStaff Lockstep

func (l *lockstepStaff) Open() { l.round = 0 }

func (l *lockstepStaff) Invite(helpers int) {
	for len(l.turns) < helpers {
		w := &l.helpers[len(l.turns)]
		w.observe = l.Observe
		l.note(Invited)
		resume, _ := iter.Pull(func(yield func(struct{}) bool) {
			w.yield = func() { yield(struct{}{}) }
			l.crew.attend(w)
		})
		resume()
		l.turns = append(l.turns, resume)
	}
}

// Withdraw runs the dismissed helpers to their ends, so none is left to wait for.
func (l *lockstepStaff) Withdraw() int {
	for _, resume := range l.turns {
		for running := true; running; {
			_, running = resume()
		}
	}
	l.turns = l.turns[:0]
	return 0
}
