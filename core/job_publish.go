package core

import (
	"slices"

	"annpar/core/store"
)

// From a job's deadline on, each row that is written pays for some steps towards its publication.
// A job that replaces the index has the writes since its snapshot replayed on its shadow.
// Any other job's shadow gives the index what it has measured, fitted and mended.

const (
	// A row pays for so many ids to be replayed, or for so many rows to be encoded or mended.
	replayPace, handOverPace = 4, 64
	// One step is for up to so many rows, and a brief call takes the steps of up to so many.
	stepRows, briefRows = 16, 64
)

// catchUp takes the steps that the rows written have paid for, and publishes the job after the last.
func (w *writer) catchUp(j *job) (isPublished bool, err error) {
	step := w.handOver
	if j.task.Schedule.Replaces {
		step = w.replay
	}
	paidRows := j.pacer.written - j.pacer.allowed + 1
	if paidRows-j.caughtUpRows > briefRows && w.txn.Budget.Postpones() {
		return false, nil
	}
	for j.caughtUpRows < paidRows {
		if err := w.txn.Budget.Err(); err != nil {
			return false, err
		}
		rows := min(paidRows-j.caughtUpRows, stepRows)
		j.caughtUpRows += rows
		isPublished, err := step(j, rows)
		if isPublished || err != nil {
			return isPublished, err
		}
	}
	return false, nil
}

// replay makes the shadow agree with the index on some more ids. Once it agrees on all, it takes the index's place.
func (w *writer) replay(j *job, rows int) (isPublished bool, err error) {
	journal := &j.journal
	count := min(rows*replayPace, len(journal.Changed))
	ids := slices.Compact(slices.Sorted(slices.Values(journal.Changed[:count])))
	journal.Changed = journal.Changed[count:]
	if err := w.copyTo(j.shadow, ids); err != nil {
		return false, err
	}
	if len(journal.Changed) > 0 {
		return false, nil
	}
	j.former = w.draft
	w.draft = j.shadow.current.Load().share()
	b := &w.draft.base
	b.LargestID = j.former.base.LargestID
	b.Version = max(b.Version, j.former.base.Version)
	b.NewLayout()
	w.txn.Publish()
	return true, nil
}

// copyTo gives another index the vectors that some ids have here, and removes those that have none.
func (w *writer) copyTo(other *Index, ids []int64) error {
	b := &w.draft.base
	var present, absent []int64
	var values []float32
	var buffer store.Buffer
	for _, id := range ids {
		if slot, found := b.Find(id); found {
			present = append(present, id)
			values = append(values, b.Values(slot, &buffer)[:b.Dim]...)
		} else {
			absent = append(absent, id)
		}
	}
	options := WriteOptions{Threads: w.txn.Budget.Threads}
	if _, err := other.Remove(absent, options); err != nil {
		return err
	}
	return other.Add(values, Batch{Rows: len(present), Dim: b.Dim, IDs: present, Replace: true}, nil, options)
}

// handOver repeats some of a job's mending, and gives some new vectors its codes. Once those are done, it takes the job's findings.
func (w *writer) handOver(j *job, rows int) (isPublished bool, err error) {
	shadow, err := j.shadow.beginWrite()
	if err != nil {
		return false, err
	}
	defer shadow.end()
	t, journal := &w.txn, &j.journal
	isMended := t.Kind.CatchUp(t, shadow.txn.Workspace, rows*handOverPace)

	count := min(rows*handOverPace, len(journal.Admitted))
	for i, codes := range shadow.draft.base.AllCodes() {
		if codes.Ready() && j.hasRefitted(shadow, i) {
			if err := codes.CatchUp(&t.Base.Store, journal.Admitted[:count]); err != nil {
				return false, err
			}
		}
	}
	journal.Admitted = journal.Admitted[count:]
	if !isMended || len(journal.Admitted) > 0 {
		shadow.txn.Publish()
		return false, nil
	}
	w.takeFindings(j, shadow)
	t.Publish()
	return true, nil
}

// hasRefitted reports whether the job has replaced or dropped one of AllCodes.
func (j *job) hasRefitted(shadow *writer, which int) bool {
	before, after := j.snapshot.base.AllCodes()[which], shadow.draft.base.AllCodes()[which]
	return !after.Rows.IsViewOf(before.Rows)
}

// takeFindings gives the draft what a job has measured and fitted. The shadow gets what that replaces, and releases it.
func (w *writer) takeFindings(j *job, shadow *writer) {
	b, before, after := &w.draft.base, &j.snapshot.state, &shadow.draft
	for i, codes := range b.AllCodes() {
		if j.hasRefitted(shadow, i) {
			fitted := after.base.AllCodes()[i]
			*codes, *fitted = *fitted, *codes
		}
	}
	w.draft.kind().TakeFindings(b, before.kind(), after.kind())
	b.TakeFindings(&before.base, &after.base)
}
