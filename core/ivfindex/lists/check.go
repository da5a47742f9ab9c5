package lists

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// Restore verifies lists and centroids that were read from a file, and finishes their model.
func (l *Lists) Restore(s *store.Store, product bool, words simd.Words) error {
	m, width := l.Model, s.Width()
	if m.Coder = quant.NewByteCoder(width); product {
		m.Coder = quant.NewProductCoder(width, words)
	}
	const farthestWord = 1 << 10 // a rotated residual has a mean square of 1
	if slices.ContainsFunc(append(words.X[:], words.Y[:]...), func(x float32) bool { return !(max(x, -x) <= farthestWord) }) ||
		!(m.Reach >= 0 && l.Imbalance >= 1) || min(l.Trained, l.Peak, l.Added, l.AddedFar, l.Trainings) < 0 {
		return errors.New("the model of the lists is impossible")
	}
	for list := range uint32(m.ListCount) {
		if centroid := m.Centroid(list); !(simd.Dot(centroid, centroid) <= math.MaxFloat32/4) {
			return fmt.Errorf("centroid %d cannot be scored", list)
		}
	}
	for slot, list := range l.Assignments.Items[:s.Count] {
		if s.Visible(uint32(slot)) && list >= m.Outliers() && !(list == m.Outliers() && m.Metric == store.InnerProduct) {
			return fmt.Errorf("slot %d lies in no list", slot)
		}
	}
	if err := m.Centroids.Grow((m.ListCount + 1) * width); err != nil {
		return err
	}
	return m.Finish()
}

// Check verifies the ledger against a store, and that a scan of all lists finds each of its vectors once.
func (l *Lists) Check(s *store.Store) error {
	listed := 0
	for list, c := range l.chains {
		count := 0
		for slot := c.newest; slot != None && count <= c.live(); slot = l.places.Items[slot].next {
			if count++; l.Assignments.Items[slot] != uint32(list) {
				return fmt.Errorf("slot %d of list %d lies in list %d", slot, l.Assignments.Items[slot], list)
			}
		}
		if listed += count; count != c.live() {
			return fmt.Errorf("list %d has %d entries, but its count says %d", list, count, c.live())
		}
	}
	free := l.removals.erased - l.removals.reused
	if listed != s.Live+l.Unerased() || listed+free != s.Count {
		return fmt.Errorf("%d slots are listed and %d free, of %d with %d live", listed, free, s.Count, s.Live)
	}
	if s.Live == 0 {
		return nil
	}
	hits, err := l.scanAll(s)
	if err == nil && hits != s.Live {
		err = fmt.Errorf("the lists show %d of %d vectors", hits, s.Live)
	}
	return err
}

// scanAll counts what the lists show. It fails if they show a vector twice.
func (l *Lists) scanAll(s *store.Store) (shown int, err error) {
	count := func(q *Query, _ int) (int, error) {
		hits, err := q.Hits()
		for i := 1; i < len(hits); i++ {
			if hits[i].ID == hits[i-1].ID {
				return 0, fmt.Errorf("the lists show id %d twice", hits[i].ID)
			}
		}
		shown = len(hits)
		return q.Probes, err
	}
	request := Request{Store: s, Mask: &store.Mask{}, K: 2 * s.Live, MaxScore: store.Unbounded}
	start := func(q *Query, _ int) error { return q.Start(&request, l.Model, s.Row(0)) }
	if !l.OnCPU() {
		stream, err := l.Acquire(0, nil)
		if err != nil {
			return 0, err
		}
		defer stream.Release()
		err = l.LookUp(stream, &Batch{Request: &request, Start: start, Judge: count, Probes: l.Model.ListCount, Threads: 1, Grain: 1}, 0, 1)
		return shown, err
	}
	q := TakeQuery()
	defer q.GiveBack()
	if err := start(q, 0); err != nil {
		return 0, err
	}
	if err := l.Probe(q, l.Model.ListCount); err != nil {
		return 0, err
	}
	_, err = count(q, 0)
	return shown, err
}
