package core

import (
	"errors"
	"math"
	"slices"

	"annpar/core/engine"
	"annpar/core/indexfile"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Batch describes the rows of an add.
type Batch struct {
	Rows, Dim int
	IDs       []int64 // if nil, they go on from the largest id ever used
	Replace   bool    // whether an id may be in the index already
}

// Add adds the rows of a batch, which lie one after another in values. It writes the ids that they get to assigned, unless that is nil.
// If it is cancelled or runs out of memory, the index keeps a prefix of the rows, or none.
func (ix *Index) Add(values []float32, batch Batch, assigned []int64, options WriteOptions) error {
	a, err := ix.BeginAdd(batch, assigned)
	if err != nil {
		return err
	}
	defer a.Close()
	if err := a.Append(values); err != nil {
		return err
	}
	return a.Commit(options)
}

// An Addition is an Add in steps, for rows that are not in memory all at once: BeginAdd, Append until all rows are in,
// Commit, and in every case Close. Nothing changes before Commit. Other writers wait until Close.
type Addition struct {
	index      *Index
	writer     *writer // nil once it is closed
	rows       engine.Pending
	next       int // the slot that the next row goes to
	isFinished bool
	buffer     store.Buffer
}

// BeginAdd starts to add a batch. It writes the ids that the rows get to assigned, unless that is nil.
func (ix *Index) BeginAdd(batch Batch, assigned []int64) (*Addition, error) {
	w, err := ix.beginWrite()
	if err != nil {
		return nil, err
	}
	start := w.draft.base.Count
	a := &Addition{index: ix, writer: w, next: start}
	a.rows = engine.Pending{Start: start, End: start + batch.Rows, Replace: batch.Replace}
	hasBegun := false
	defer func() {
		if !hasBegun { // after a panic too, or the lock would stay taken
			a.Close()
		}
	}()
	if err := a.check(batch, assigned); err != nil {
		return nil, err
	}
	if err := a.reserve(batch, assigned); err != nil {
		return nil, err
	}
	hasBegun = true
	return a, nil
}

func (a *Addition) check(batch Batch, assigned []int64) error {
	b := &a.writer.draft.base
	if err := b.CheckDim("vectors", batch.Dim); err != nil {
		return err
	}
	if err := engine.CheckRanges(engine.InRange("the number of vectors", batch.Rows, 0, MaxVectors-b.Count)); err != nil {
		return err
	}
	if batch.IDs != nil && len(batch.IDs) != batch.Rows {
		return Invalid("there are %d ids; expected one for each of the %d vectors", len(batch.IDs), batch.Rows)
	}
	if batch.IDs == nil && b.HasIDs && b.LargestID > math.MaxInt64-int64(batch.Rows) {
		return Invalid("ids would go on from %d, past int64; give ids", b.LargestID)
	}
	if assigned == nil {
		return nil
	}
	return engine.CheckRoom("assigned", len(assigned), batch.Rows)
}

// reserve makes room for the rows past the draft's slots, and gives each its id.
func (a *Addition) reserve(batch Batch, assigned []int64) error {
	b := &a.writer.draft.base
	b.Dim = batch.Dim
	err := b.Store.Grow(a.rows.End)
	if errors.Is(err, ErrNoMemory) {
		a.writer.AbandonJob()
		err = b.Store.Grow(a.rows.End)
	}
	if err != nil {
		return err
	}
	var firstID int64
	if b.HasIDs {
		firstID = b.LargestID + 1
	}
	for row := range batch.Rows {
		id := firstID + int64(row)
		if batch.IDs != nil {
			id = batch.IDs[row]
		}
		if assigned != nil {
			assigned[row] = id
		}
		b.Records.Items[a.rows.Start+row] = store.Record{ID: id, Removed: store.Never}
	}
	return nil
}

var errAdditionClosed = Invalid("the add is closed")

// Append takes the next rows, which are copied.
func (a *Addition) Append(values []float32) error {
	if a.writer == nil {
		return errAdditionClosed
	}
	b := &a.writer.draft.base
	left := a.rows.End - a.next
	if len(values) == 0 {
		return nil
	}
	if left == 0 || len(values)%b.Dim != 0 || len(values)/b.Dim > left {
		return Invalid("%d values were appended; expected whole rows, at most %d more", len(values), left)
	}
	for row := range slices.Chunk(values, b.Dim) {
		if err := b.Set(uint32(a.next), row, &a.buffer); err != nil {
			return Invalid("vectors row %d %v", a.next-a.rows.Start, err)
		}
		a.next++
	}
	return nil
}

// Commit admits the rows. If it is cancelled or runs out of memory, the index keeps a prefix of the rows, or none.
func (a *Addition) Commit(options WriteOptions) error {
	return a.finish(a.rows.Count(), options, func(t *engine.Txn) error {
		if a.rows.Count() == 0 {
			return nil
		}
		if err := t.CheckIDs(a.rows); err != nil {
			return err
		}
		return t.Kind.Insert(t, a.rows)
	})
}

// Train stands in for Commit on an IVF index. The rows become the sample that the centroids are trained on, and are not added.
func (a *Addition) Train(options WriteOptions) error {
	return a.finish(largeWrite, options, func(t *engine.Txn) error { return a.writer.draft.train(t, a.rows) })
}

func (a *Addition) finish(rows int, options WriteOptions, change func(*engine.Txn) error) error {
	if a.writer == nil {
		return errAdditionClosed
	}
	if a.isFinished || a.next != a.rows.End {
		return Invalid("an add is committed once, after all its %d rows were appended", a.rows.Count())
	}
	a.isFinished = true
	if a.rows.Count() == 0 {
		a.writer.discard() // an empty batch sets no dimension
	}
	return a.writer.run(rows, options, change)
}

// Close frees what the add did not publish, and lets the next writer begin. A second call does nothing.
func (a *Addition) Close() {
	w := a.writer
	if w == nil {
		return
	}
	a.writer = nil
	defer w.end()
	current := a.index.current.Load()
	if current.base.Count < a.rows.End {
		for _, array := range current.arrays() {
			array.Trim()
		}
	}
}

// Mapping is that of the index.
func (a *Addition) Mapping() *indexfile.Mapping { return a.index.mapping }

// FirstRefused returns the first row that Append would refuse under a metric and an element, and why.
func FirstRefused(metric Metric, element simd.Element, values []float32, dim int) (int, error) {
	if dim < 1 || dim > MaxDim {
		return 0, Invalid("has %d dimensions; expected 1 to %d", dim, MaxDim)
	}
	for row := range len(values) / dim {
		if err := store.Check(metric, element, values[row*dim:][:dim]); err != nil {
			return row, Invalid("%v", err)
		}
	}
	return 0, nil
}
