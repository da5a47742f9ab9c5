package lists

import (
	"fmt"

	"annpar/core/store"
)

// Check verifies the ledger against a store, and that a scan of all lists finds each of its vectors once.
func (l *Lists) Check(s *store.Store) error {
	listed := 0
	for list := range uint32(len(l.chains)) {
		if err := l.checkNodes(list); err != nil {
			return err
		}
		listed += l.length(list)
	}
	free := l.removals.erased - l.removals.reused
	if listed != s.Live+l.Unerased() || listed+free != s.Count {
		return fmt.Errorf("%d slots are listed and %d free, of %d with %d live", listed, free, s.Count, s.Live)
	}
	if s.Live == 0 {
		return nil
	}
	shown, err := l.countShown(s)
	if err != nil {
		return err
	}
	if shown != s.Live {
		return fmt.Errorf("the lists show %d of %d vectors", shown, s.Live)
	}
	return nil
}

// checkNodes verifies that a list's nodes are as many as its chain says, and that their slots are assigned to it.
func (l *Lists) checkNodes(list uint32) error {
	count := 0
	for slot := range l.slotsIn(list) {
		if assigned := l.Assignments.Items[slot]; assigned != list {
			return fmt.Errorf("slot %d of list %d lies in list %d", slot, assigned, list)
		}
		count++
		if count > l.length(list) { // The links may form a ring.
			break
		}
	}
	if count != l.length(list) {
		return fmt.Errorf("list %d has %d entries, but its count says %d", list, count, l.length(list))
	}
	return nil
}

// countShown is how many vectors a search of all lists finds. It fails if it finds one twice.
func (l *Lists) countShown(s *store.Store) (shown int, err error) {
	request := Request{Store: s, Mask: &store.Mask{}, K: 2 * s.Live, MaxScore: store.Unbounded}
	err = l.probeAll(&request, s.Row(0), func(hits []store.Hit) error {
		for i := 1; i < len(hits); i++ {
			if hits[i].ID == hits[i-1].ID {
				return fmt.Errorf("the lists show id %d twice", hits[i].ID)
			}
		}
		shown = len(hits)
		return nil
	})
	return shown, err
}

// probeAll searches every list for a vector, on whichever device has them, and passes the hits to use.
func (l *Lists) probeAll(request *Request, vector []float32, use func([]store.Hit) error) error {
	finish := func(q *Query) error {
		hits, err := q.Hits()
		if err != nil {
			return err
		}
		return use(hits)
	}
	if l.OnCPU() {
		q := TakeQuery()
		defer q.GiveBack()
		if err := q.Start(request, l.Model, vector); err != nil {
			return err
		}
		if err := l.Probe(q, l.Model.ListCount); err != nil {
			return err
		}
		return finish(q)
	}

	stream, err := l.Acquire(0, nil)
	if err != nil {
		return err
	}
	defer stream.Release()
	batch := Batch{
		Request: request,
		Start:   func(q *Query, _ int) error { return q.Start(request, l.Model, vector) },
		Judge:   func(q *Query, _ int) (int, error) { return q.Probes, finish(q) },
		Probes:  l.Model.ListCount,
		Threads: 1,
		Grain:   1,
	}
	return l.LookUp(stream, &batch, 0, 1)
}
