package engine

import (
	"annpar/core/arena"
	"annpar/core/indexfile"
	"annpar/core/parallel"
)

// A Kind is what one kind of index keeps over its Base to find vectors quickly, as of one version: a graph, or inverted lists.
//
// It is a pointer to plain data, which is copied for each version and inherited by a forked child.
// So that data may hold no interface, func, map or channel. Those belong in the kind's Workspace.
// NoExtraSteps has the methods that a simple kind can do without.
type Kind interface {
	// Arrays lists the memory held.
	Arrays() []arena.Shared
	// Search answers every row of a query.
	Search(q *Query) error
	// Check verifies what Read does not.
	Check(b *Base) error

	Writable
	Savable
	Snapshottable
}

// Writable is how a kind takes changes. The receiver is the transaction's draft.
type Writable interface {
	// Insert admits some pending rows, and publishes them.
	Insert(t *Txn, rows Pending) error
	// ExpectRemovals comes before n calls of Removed, which cannot fail.
	ExpectRemovals(n int) error
	// Removed is told of a slot that is hidden from the next version on.
	Removed(t *Txn, slot uint32)
	// Compact gives back the space of removed vectors, and publishes that.
	Compact(t *Txn) error
	// Calibrate measures the effort that searches need, and publishes that.
	Calibrate(t *Txn) error
	// Tasks are the kind's upkeep, in the order in which it is done.
	Tasks() []Task
	// AfterWrite follows each transaction, even one that has failed.
	AfterWrite(t *Txn)
}

// Savable is a kind's part in a file.
type Savable interface {
	// FileKind is its name in the file's header.
	FileKind() string
	// ForgetRemoved takes out of a snapshot what the kind itself shows of removed vectors. It may change the size of the sections.
	ForgetRemoved(b *Base) error
	// ChooseStandIns may give some removed slots a stand-in. See Base.Scrub.
	ChooseStandIns(b *Base, standIns []uint32)
	// Sections are those of the base and its own.
	Sections(b *Base) []indexfile.Section
	// Read fills an empty base and kind from those sections, and verifies all that searches and writes take on trust.
	Read(b *Base, file *indexfile.Reader, budget parallel.Budget) error
	// IsIncomplete reports whether the file lacked something that upkeep has to make before the first search.
	IsIncomplete(b *Base) bool
}

// Snapshottable lets a save or a job work on one version while later ones are written.
type Snapshottable interface {
	// BecomeSnapshot makes a copy of the kind into a snapshot's. Slots that were removed up to the version that it returns are vacant in it.
	BecomeSnapshot(b *Base) (vacantBy uint64)
	// Isolate starts to copy what writes change in place, if there is any such thing. It takes the workspace of those writes.
	Isolate(b *Base, writer Workspace) (LazyCopy, error)
	// CatchUp repeats on the draft up to some of the changes that a job has made in its own workspace, and reports whether those were the last.
	CatchUp(t *Txn, job Workspace, limit int) (isDone bool)
	// TakeFindings takes over what a job has measured. The job began with the kind before, and ended with after, which is used up.
	TakeFindings(b *Base, before, after Kind)
}

// A LazyCopy is filled while writes go on.
type LazyCopy interface {
	// Finish completes the copy, and gives it to the snapshot.
	Finish(progress *parallel.Progress) error
	// Abandon must follow, with or without Finish.
	Abandon()
}

// A Workspace is what a kind keeps for its writer from one transaction to the next, such as scratch memory or a GPU.
type Workspace interface {
	// ForJob returns one for a job's copy of the index. Any thread may call it.
	ForJob() Workspace
	Close()
}
