package engine

import (
	"errors"

	"annpar/core/fault"
	"annpar/core/parallel"
	"annpar/core/store"
)

// A Txn has an index to itself among writers. It changes a draft, which is its Base and its Kind, and publishes that
// as the next version, once or many times. Searches go on meanwhile, each on the version that it began with.
type Txn struct {
	Base      *Base
	Kind      Kind
	Workspace Workspace
	Upkeep    *Upkeep
	Budget    parallel.Budget
	Host      Host
}

// A Host is what a transaction needs of the index that it changes.
type Host interface {
	// MakeCurrent gives the draft, with the version that it has, to the searches that start from now on.
	MakeCurrent()
	// OldestRead is the earliest version that a search may still be reading.
	OldestRead() uint64
	// IsBeingSaved reports whether a save is reading a snapshot.
	IsBeingSaved() bool
	// AbandonJob frees the memory of the job that is under way, if any. A later write will do the job's task itself.
	AbandonJob()
}

// NextVersion is the one that the draft will be published as.
func (t *Txn) NextVersion() uint64 { return t.Base.Version + 1 }

// Publish makes the draft current, as the next version.
func (t *Txn) Publish() {
	t.Base.Version++
	t.Host.MakeCurrent()
}

// InPlace makes a short change to memory that the published version shares, and publishes the draft even if the change fails.
// No fork sees half of it, and searches are not shown one that has panicked.
func (t *Txn) InPlace(change func() error) error {
	return TryUnforked(func() error {
		err := change()
		if !errors.Is(err, fault.ErrPanic) {
			t.Publish()
		}
		return err
	})
}

// OldestForReuse is the earliest version whose slots may still be read. That is 0 beside a save, so that none is reused.
// A job counts until it is published, since the time at which it ends must change no result.
func (t *Txn) OldestForReuse() uint64 {
	if t.Host.IsBeingSaved() {
		return 0
	}
	if journal := t.Upkeep.Journal; journal != nil {
		return min(t.Host.OldestRead(), journal.Version)
	}
	return t.Host.OldestRead()
}

// Reusable are the vacancies that new vectors may take.
func (t *Txn) Reusable() *store.Vacancies {
	if journal := t.Upkeep.Journal; journal != nil {
		return &journal.Vacancies
	}
	return &t.Base.Vacancies
}
