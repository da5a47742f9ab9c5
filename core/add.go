package core

import (
	"cmp"
	"errors"
	"math"

	"annpar/core/simd"
	"annpar/core/store"
)

// A Batch describes the rows of an add.
type Batch struct {
	Rows, Dim int
	IDs       []int64 // if nil, they go on from the largest id ever used
	Replace   bool    // whether an id may be in the index already
}

// An Addition is an add under way: BeginAdd, Append until all rows are in, Commit,
// and in every case Close. Nothing changes before Commit. Other writers wait until Close.
type Addition struct {
	w                *writer
	start, next, end int // the rows wait in these slots: the first, the next to fill, one past the last
	replace, done    bool
	buffer           store.Buffer
}

// BeginAdd starts to add a batch. It writes the ids that the rows get to assigned.
func (ix *Index) BeginAdd(batch Batch, assigned []int64) (a *Addition, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return nil, err
	}
	started := &Addition{w: w, start: w.Count, next: w.Count, end: w.Count + batch.Rows, replace: batch.Replace}
	defer func() {
		if a == nil {
			started.Close()
		}
	}()
	if err := started.reserve(batch, assigned); err != nil {
		return nil, err
	}
	return started, nil
}

func (a *Addition) reserve(batch Batch, assigned []int64) error {
	w := a.w
	err := cmp.Or(checkWidth("vectors", batch.Dim, w.Dim), checkRange("the number of vectors", batch.Rows, 0, MaxVectors-a.start))
	if err != nil {
		return err
	}
	var nextID int64
	if w.hasIDs {
		if batch.IDs == nil && w.largestID > math.MaxInt64-int64(batch.Rows) {
			return Invalid("ids would go on from %d, past int64; give ids", w.largestID)
		}
		nextID = w.largestID + 1
	}
	w.Dim = batch.Dim
	err = w.Store.Grow(a.end)
	if errors.Is(err, ErrNoMemory) {
		w.abandonJobAndBackOff()
		err = w.Store.Grow(a.end)
	}
	if err != nil {
		return err
	}
	for row := range batch.Rows {
		id := nextID + int64(row)
		if batch.IDs != nil {
			id = batch.IDs[row]
		}
		assigned[row] = id
		w.Records.Items[a.start+row] = store.Record{ID: id, Removed: store.Never}
	}
	return nil
}

// Append takes the next rows, which are copied.
func (a *Addition) Append(values []float32) error {
	dim := a.w.Dim
	if len(values)%dim != 0 || len(values)/dim > a.end-a.next {
		return Invalid("%d values were appended; expected whole rows, at most %d more", len(values), a.end-a.next)
	}
	for ; len(values) > 0; values = values[dim:] {
		if err := a.w.Set(uint32(a.next), values[:dim], &a.buffer); err != nil {
			return Invalid("vectors row %d %v", a.next-a.start, err)
		}
		a.next++
	}
	return nil
}

// FirstRefused returns the first row that Append would refuse under a metric and an element, and why.
func FirstRefused(metric store.Metric, element simd.Element, values []float32, dim int) (int, error) {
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

// Commit admits the rows. If it is cancelled or runs out of memory, the index keeps a prefix of the rows, or none.
func (a *Addition) Commit(options WriteOptions) error {
	return a.finish(a.end-a.start, options, func(w *writer) error {
		if err := a.checkIDs(); err != nil || a.start == a.end {
			return err
		}
		return w.structure().place(w, a.start, a.end, a.replace)
	})
}

func (a *Addition) finish(rows int, options WriteOptions, change func(*writer) error) error {
	if a.done || a.next != a.end {
		return Invalid("an add is committed once, after all its %d rows were appended", a.end-a.start)
	}
	if a.done = true; a.start == a.end {
		a.w.discard() // an empty batch sets no dimension
	}
	return a.w.run(rows, options, change)
}

// checkIDs refuses an id that the rows have twice, or that the index has and must keep.
func (a *Addition) checkIDs() error {
	records := a.w.Records.Items[a.start:a.end]
	for row := 0; row < len(records) && !a.replace; row++ {
		if _, found := a.w.Find(records[row].ID); found {
			return Invalid("ids row %d: id %d is already in the index; upsert replaces", row, records[row].ID)
		}
		if err := a.w.budget.Err(); err != nil {
			return err
		}
	}
	if len(records) <= 1 {
		return nil
	}
	seen, err := store.NewIDTable(len(records))
	if err != nil {
		return err
	}
	defer seen.Cells.Release()
	twins, err := seen.Fill(records, a.w.budget.Progress)
	if twins != nil {
		return Invalid("ids rows %d and %d are both %d; expected each id once", twins[0], twins[1], records[twins[0]].ID)
	}
	return err
}

// Close frees what the add did not publish, and lets the next writer begin.
func (a *Addition) Close() {
	defer a.w.end()
	if current := a.w.index.current.Load(); current.Count < a.end {
		for _, array := range current.arrays() {
			array.Trim()
		}
	}
}

// Add is a whole Addition in one call.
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
