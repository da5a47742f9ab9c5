package engine

import (
	"math"

	"annpar/core/store"
)

const (
	// A write of up to MostSmallRows is small, unless it is also a BulkDivisor-th of the index.
	MostSmallRows = 1024
	BulkDivisor   = 64
	// Unlimited is a number of slices.
	Unlimited = math.MaxInt32
)

// A Task is one kind of upkeep.
type Task struct {
	IsDue func(*Txn) bool
	Do    func(*Txn) error
	// A long task has a schedule, and after a small write it runs as a job: on another thread, on a copy of the index.
	// The others go in slices, of which a small write does few.
	Schedule *Schedule
}

// NewTask makes a task of two methods of a kind.
func NewTask[K Kind](schedule *Schedule, isDue func(K, *Txn) bool, do func(K, *Txn) error) Task {
	return Task{
		IsDue:    func(t *Txn) bool { return isDue(t.Kind.(K), t) },
		Do:       func(t *Txn) error { return do(t.Kind.(K), t) },
		Schedule: schedule,
	}
}

// IsLong reports whether the task may run as a job.
func (t Task) IsLong() bool { return t.Schedule != nil }

// A Schedule says how a long task runs as a job.
type Schedule struct {
	Name string
	// Its deadline comes when this fraction of the index has been written, and some more rows for its fixed costs.
	Divisor, MoreRows int
	// If it moves the vectors to new slots or lists, its copy replaces the index. Otherwise the index takes its findings.
	Replaces bool
}

// These are the schedules of the long tasks.
var (
	SpotChecking = &Schedule{Name: "spot check", Divisor: 256, MoreRows: 16}
	Refitting    = &Schedule{Name: "refitting", Divisor: 128, MoreRows: 16}
	Calibrating  = &Schedule{Name: "calibration", Divisor: 32, MoreRows: 512}
	Compacting   = &Schedule{Name: "compaction", Divisor: 16, MoreRows: 256, Replaces: true}
	Retraining   = &Schedule{Name: "retraining", Divisor: 16, MoreRows: 512, Replaces: true}
)

// RowsAllowed is how many rows may be written while a job runs on an index of some size.
func (s *Schedule) RowsAllowed(size int) int {
	// Slots that fall vacant meanwhile are not reused, and too many holes would call for a compaction.
	const mostMoreDivisor = 32
	return size/s.Divisor + min(s.MoreRows, size/mostMoreDivisor)
}

// Upkeep is what a transaction has to know of the index's tasks. It lasts from one transaction to the next.
type Upkeep struct {
	// LastWasSmall is true of the latest write, which may be the one under way.
	LastWasSmall bool
	// UnpaidRows are those of small writes, for which no slices have been done yet.
	UnpaidRows int
	// NextIDs is the table of ids that is being filled in slices, if any.
	NextIDs store.Rehash
	// Journal is nil unless a job is under way.
	Journal *Journal
}

// IsSmallWrite reports whether a write of some rows should leave long tasks to a job.
func (b *Base) IsSmallWrite(rows int) bool {
	return b.IsCalibratable() && rows <= MostSmallRows && rows < b.Live/BulkDivisor
}

// SliceLimit is how many slices of a task the write may do.
func (u *Upkeep) SliceLimit() int {
	if u.LastWasSmall {
		return u.UnpaidRows
	}
	return Unlimited
}

// A Journal is what has been written since a job took its snapshot.
type Journal struct {
	Version   uint64          // of the snapshot
	Vacancies store.Vacancies // the snapshot's, less those that writes have taken since
	Replaces  bool            // as in the job's schedule

	Changed  []int64  // the ids that were written, for a job that replaces the index
	Admitted []uint32 // the slots that were filled, for one that does not
}

func (j *Journal) noteChange(id int64) {
	if j != nil && j.Replaces {
		j.Changed = append(j.Changed, id)
	}
}

func (j *Journal) noteAdmitted(slots []uint32) {
	if j != nil && !j.Replaces {
		j.Admitted = append(j.Admitted, slots...)
	}
}
