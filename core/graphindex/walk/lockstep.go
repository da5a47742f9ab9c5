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
	if l.sharedWalk == nil {
		l.sharedWalk = newSharedWalk()
	}
	l.sharedWalk.pool = (*lockstepPool)(l)
	l.yield = l.takeTurns
	l.observe = l.Observe
	return &l.Searcher
}

// Finish tells the observer of the leader's last work on a query.
func (l *Lockstep) Finish() { l.Observe(l.event(Finished)) }

// Search is Searcher.Search, and adds to Rounds and Scored.
func (l *Lockstep) Search(r *Request) (vectors.Answer, error) {
	s := l.Ready()
	defer s.Dismiss()
	sparse, err := s.Walk(r)
	if sparse.Sparse || err != nil {
		return sparse, err
	}
	if s.helped {
		l.Rounds += s.shared.stepsAlone + l.round
		for i := range s.shared.workerSlots {
			l.Scored += len(s.shared.workerSlots[i].worker.trail)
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

// A lockstepPool is a helperPool that runs each helper as a coroutine.
type lockstepPool Lockstep

func (l *lockstepPool) Open() {
	l.round = 0
	l.sharedWalk.job.Open()
}

func (l *lockstepPool) Invite(helpers int) {
	for len(l.turns) < helpers {
		w := &l.helpers[len(l.turns)]
		w.observe = l.Observe
		l.note(Invited)
		resume, _ := iter.Pull(func(yield func(struct{}) bool) {
			w.yield = func() { yield(struct{}{}) }
			l.sharedWalk.attend(w)
		})
		resume()
		l.turns = append(l.turns, resume)
	}
}

// Withdraw runs the dismissed helpers to their ends, so none is left to wait for.
func (l *lockstepPool) Withdraw() int {
	for _, resume := range l.turns {
		for running := true; running; {
			_, running = resume()
		}
	}
	l.turns = l.turns[:0]
	return 0
}
