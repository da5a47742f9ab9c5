package core

import (
	"slices"

	"annpar/core/graphindex/build"
	"annpar/core/store"
)

const (
	// From a job's deadline on, each row written takes it this far: by ids that are replayed, and by rows that are encoded or rescued.
	replayPace, revisionPace = 4, 64
	// One step is for up to so many rows, and a brief call takes the steps of up to so many.
	stepRows, briefRows = 16, 64
)

// A backlog is what stands between a job that has ended and its publication.
type backlog struct {
	served int // rows written since its deadline, whose steps have been taken

	// These are for a job that replaces the index.
	changed []int64 // the ids that were written after the snapshot
	former  state   // the index's, once the shadow has taken its place

	// These are for one that revises it.
	admitted []uint32 // the slots that were filled after the snapshot
	rescues  []build.Rescue
}

// noteChange records that an id is being added, replaced or removed.
func (w *writer) noteChange(id int64) {
	w.calibration.Changed++
	if j := w.index.job; j != nil && j.replaces {
		j.changed = append(j.changed, id)
	}
}

// noteAdmitted records that some slots have got new vectors.
func (w *writer) noteAdmitted(slots []uint32) {
	if j := w.index.job; j != nil && !j.replaces {
		j.admitted = append(j.admitted, slots...)
	}
}

// catchUp takes the steps that the rows written have paid for, and publishes the job after the last.
func (w *writer) catchUp(j *job) (isPublished bool, err error) {
	step := w.revise
	if j.replaces {
		step = w.replay
	}
	paid := j.written - j.allowed + 1
	if paid-j.served > briefRows && w.budget.Postpones() {
		return false, nil
	}
	for j.served < paid && !isPublished && err == nil {
		if err := w.budget.Err(); err != nil {
			return false, err
		}
		rows := min(paid-j.served, stepRows)
		j.served += rows
		isPublished, err = step(j, rows)
	}
	return isPublished, err
}

// replay makes the shadow agree with the index on some more ids. Once it agrees on all, it takes the index's place.
func (w *writer) replay(j *job, rows int) (isPublished bool, err error) {
	count := min(rows*replayPace, len(j.changed))
	ids := slices.Compact(slices.Sorted(slices.Values(j.changed[:count])))
	j.changed = j.changed[count:]
	if err := w.copyTo(j.shadow, ids); err != nil || len(j.changed) > 0 {
		return false, err
	}
	j.former = w.state
	w.state = j.shadow.current.Load().share()
	w.largestID = j.former.largestID
	w.Version = max(w.Version, j.former.Version)
	w.NewLayout()
	w.publish()
	return true, nil
}

// copyTo gives another index the vectors that some ids have here, and removes those that have none.
func (w *writer) copyTo(other *Index, ids []int64) error {
	var present, absent []int64
	var values []float32
	var buffer store.Buffer
	for _, id := range ids {
		if slot, found := w.Find(id); found {
			present = append(present, id)
			values = append(values, w.Values(slot, &buffer)[:w.Dim]...)
		} else {
			absent = append(absent, id)
		}
	}
	options := WriteOptions{Threads: w.budget.Threads}
	if _, err := other.Remove(absent, options); err != nil {
		return err
	}
	batch := Batch{Rows: len(present), Dim: w.Dim, IDs: present, Replace: true}
	return other.Add(values, batch, make([]int64, len(present)), options)
}

// revise makes some of a job's rescues, and gives new vectors its codes. Once those are done, it takes over the job's findings.
func (w *writer) revise(j *job, rows int) (isPublished bool, err error) {
	shadow, err := j.shadow.beginWrite()
	if err != nil {
		return false, err
	}
	defer shadow.end()

	count := min(rows*revisionPace, len(j.rescues))
	w.linkRescued(j.rescues[:count])
	j.rescues = j.rescues[count:]

	count = min(rows*revisionPace, len(j.admitted))
	for i, codes := range shadow.allCodes() {
		if codes.Ready() && j.hasRefitted(shadow, i) {
			if err := codes.CatchUp(&w.Store, j.admitted[:count]); err != nil {
				return false, err
			}
		}
	}
	j.admitted = j.admitted[count:]
	if len(j.admitted) > 0 || len(j.rescues) > 0 {
		shadow.publish()
		return false, nil
	}
	w.takeFindings(j, shadow)
	w.publish()
	return true, nil
}

// hasRefitted reports whether the job has replaced or dropped one of allCodes.
func (j *job) hasRefitted(shadow *writer, which int) bool {
	return !shadow.allCodes()[which].Rows.IsViewOf(j.snapshot.allCodes()[which].Rows)
}

// takeFindings gives the draft what a job has measured and fitted.
func (w *writer) takeFindings(j *job, shadow *writer) {
	before := &j.snapshot.state
	for i, codes := range w.allCodes() {
		if j.hasRefitted(shadow, i) {
			fitted := shadow.allCodes()[i]
			*codes, *fitted = *fitted, *codes
		}
	}
	if entry := shadow.Graph.Entry; entry != before.Graph.Entry && w.Visible(entry) {
		w.Graph.Entry = entry
	}
	w.profile = shadow.profile
	w.centre, shadow.centre = shadow.centre, w.centre
	w.centrality = shadow.centrality
	w.walks = shadow.walks
	w.Falloff = shadow.Falloff
	w.calibration = shadow.calibration.After(&before.calibration, &w.calibration)
}
