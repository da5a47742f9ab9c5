package core

import (
	"cmp"
	"math"

	"annpar/core/hnsw"
	"annpar/core/search"
	"annpar/core/store"
	"annpar/core/team"
)

// A bulk add sorts its rows by locality and links them into a copy of the graph,
// which it publishes at the end. It must be large enough to repay that copy.
const (
	minBulkRows = 512
	bulkDivisor = 64
)

// An Addition is an add under way: BeginAdd, Append until all rows are in, Commit,
// and in every case End. Nothing changes before Commit. Other adds wait until End.
type Addition struct {
	index            *Index
	draft            *search.View
	start, next, end int // slots: the first new one, the next to fill, one past the last
	committed        bool
}

// BeginAdd starts to add rows vectors of dim values. If ids is nil, they go on
// from the largest id ever used. It writes the ids that the rows get to assigned.
func (ix *Index) BeginAdd(rows, dim int, ids, assigned []int64) (a *Addition, err error) {
	ix.writer.Lock()
	current := ix.current.Load()
	if current == nil {
		ix.writer.Unlock()
		return nil, ErrClosed
	}
	started := &Addition{index: ix, draft: current.Copy(), start: current.Count, next: current.Count, end: current.Count + rows}
	defer func() {
		if a == nil {
			started.End()
		}
	}()
	if err := started.reserve(rows, dim, ids, assigned); err != nil {
		return nil, err
	}
	return started, nil
}

func (a *Addition) reserve(rows, dim int, ids, assigned []int64) error {
	draft, ledger := a.draft, &a.index.ledger.Items[0]
	err := cmp.Or(checkWidth("vectors", dim, draft.Dim), checkRange("the number of vectors", rows, 0, MaxVectors-a.start))
	if err != nil {
		return err
	}
	var nextID int64
	if ledger.hasIDs {
		if ids == nil && ledger.largestID > math.MaxInt64-int64(rows) {
			return Invalid("ids would go on from %d, past int64; give ids", ledger.largestID)
		}
		nextID = ledger.largestID + 1
	}
	draft.Dim = dim
	if err := draft.Store.Grow(a.end); err != nil {
		return err
	}
	for row := range rows {
		id := nextID + int64(row)
		if ids != nil {
			id = ids[row]
		}
		assigned[row] = id
		draft.Records.Items[a.start+row] = store.Record{ID: id, Added: store.Never, Removed: store.Never}
	}
	return nil
}

// Append takes the next rows, which are copied.
func (a *Addition) Append(values []float32) error {
	dim := a.draft.Dim
	if len(values)%dim != 0 || len(values)/dim > a.end-a.next {
		return Invalid("%d values were appended; expected whole rows, at most %d more", len(values), a.end-a.next)
	}
	for ; len(values) > 0; values = values[dim:] {
		if err := a.draft.Set(uint32(a.next), values[:dim]); err != nil {
			return Invalid("vectors row %d %v", a.next-a.start, err)
		}
		a.next++
	}
	return nil
}

// Commit links the rows in, on up to threads threads (0 for all). If it is
// cancelled or runs out of memory, the index keeps a prefix of the rows, or none.
func (a *Addition) Commit(threads int, progress *Progress) error {
	if a.committed || a.next != a.end {
		return Invalid("an add is committed once, after all its %d rows were appended", a.end-a.start)
	}
	a.committed = true
	if a.start == a.end {
		return nil
	}
	team.Enter()
	defer team.Leave()
	draft, config, rows := a.draft, a.index.ledger.Items[0].Config, a.end-a.start
	budget := team.Budget{Threads: allowedThreads(threads), Progress: progress}
	bulk := rows >= max(minBulkRows, a.start/bulkDivisor)
	if err := a.checkIDs(progress); err != nil {
		return err
	}
	if bulk {
		if err := draft.SortByLocality(a.start, a.end, budget); err != nil {
			return err
		}
		if err := draft.Graph.Detach(); err != nil {
			return err
		}
	}
	if bulk || a.end > draft.IDs.Room() {
		if err := draft.RebuildIDs(a.end, progress); err != nil {
			return err
		}
	}
	if config.Codes {
		if err := draft.Codes.Extend(&draft.Vectors, a.start, a.end, budget); err != nil {
			return err
		}
	}
	builder, err := hnsw.NewBuilder(draft, a.end, hnsw.Settings{Beam: max(config.EfConstruction, config.Degree), Seed: config.Seed}, budget)
	defer builder.Release()
	if err != nil {
		return err
	}
	if !bulk {
		return builder.LinkInOrder(a.end, func(count int) { _ = a.publish(count, nil) })
	}
	if err := builder.LinkShuffled(a.end); err != nil {
		return err
	}
	return a.publish(a.end, progress)
}

// checkIDs refuses an id that the index has, or that the rows have twice.
func (a *Addition) checkIDs(progress *Progress) error {
	records := a.draft.Records.Items[a.start:a.end]
	var seen store.IDTable
	if len(records) > 1 {
		var err error
		if seen, err = store.NewIDTable(len(records)); err != nil {
			return err
		}
		defer seen.Cells.Release()
	}
	for row, record := range records {
		if _, found := a.draft.Find(record.ID); found {
			return Invalid("ids row %d: id %d is already in the index", row, record.ID)
		}
		if len(records) > 1 {
			if first, taken := seen.Insert(uint32(row), records); taken {
				return Invalid("ids rows %d and %d are both %d; expected each id once", first, row, record.ID)
			}
		}
		if err := progress.Err(); err != nil {
			return err
		}
	}
	return nil
}

// publish makes the slots below count visible, as one write.
func (a *Addition) publish(count int, progress *Progress) error {
	ledger := a.index.ledger.Items[0]
	for _, record := range a.draft.Records.Items[a.draft.Count:count] {
		if !ledger.hasIDs || record.ID > ledger.largestID {
			ledger.largestID, ledger.hasIDs = record.ID, true
		}
	}
	if err := a.draft.Admit(count, progress); err != nil {
		return err
	}
	a.index.ledger.Items[0] = ledger
	a.index.publish(a.draft)
	return nil
}

// End frees what the add did not publish, and lets the next one begin.
func (a *Addition) End() {
	defer a.index.writer.Unlock()
	a.draft.Release()
	if current := a.index.current.Load(); current.Count < a.end {
		for _, array := range current.Arrays() {
			array.Trim()
		}
	}
}

// Add is a whole Addition in one call. It returns the ids.
func (ix *Index) Add(values []float32, dim int, ids []int64, threads int, progress *Progress) ([]int64, error) {
	assigned := make([]int64, len(values)/max(dim, 1))
	if ids != nil && len(ids) != len(assigned) {
		return nil, Invalid("there are %d ids; expected %d, one for each vector", len(ids), len(assigned))
	}
	a, err := ix.BeginAdd(len(assigned), dim, ids, assigned)
	if err != nil {
		return nil, err
	}
	defer a.End()
	if err := a.Append(values); err != nil {
		return nil, err
	}
	return assigned, a.Commit(threads, progress)
}

func allowedThreads(threads int) int {
	if threads <= 0 {
		return team.CPUs
	}
	return min(threads, team.CPUs)
}
