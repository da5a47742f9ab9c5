package core

import (
	"errors"
	"io"
	"slices"
	"time"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/store"
)

// SaveOptions say how an index is saved. The zero value sets no limit, and cannot be cancelled.
type SaveOptions struct {
	// If MaxBytes is set and the file is larger, nothing is written. Save then returns the size, and ErrTooLarge.
	MaxBytes *int64
	// The Progress's Done becomes 1 when writers may go on.
	Progress *Progress
}

// WriteTo is Save with no options. It makes an Index an io.WriterTo.
func (ix *Index) WriteTo(destination io.Writer) (written int64, err error) {
	counter := countingWriter{destination: destination}
	_, err = ix.Save(&counter, SaveOptions{})
	return counter.written, err
}

type countingWriter struct {
	destination io.Writer
	written     int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.destination.Write(data)
	w.written += int64(n)
	return n, err
}

// Save writes the index as a file, which holds no removed vector, and returns its size.
// Writers wait only until it has a snapshot. If memory is short, they wait to the end.
func (ix *Index) Save(destination io.Writer, options SaveOptions) (size int64, err error) {
	size, err = ix.saveBesideWriters(destination, options)
	if errors.Is(err, ErrNoMemory) { // Nothing has been written by then.
		return ix.saveAsWriter(destination, options)
	}
	return size, err
}

func (ix *Index) saveBesideWriters(destination io.Writer, options SaveOptions) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	s := w.newSaver(options)
	defer s.end()
	err = w.isolate(s.snapshot)
	w.end()
	if err != nil {
		return 0, err
	}
	options.Progress.Advance(1)
	return s.write(destination)
}

func (ix *Index) saveAsWriter(destination io.Writer, options SaveOptions) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	defer w.end()
	w.AbandonJob()
	s := w.newSaver(options)
	defer s.end()
	return s.write(destination)
}

// A saver writes a snapshot to a file.
type saver struct {
	index    *Index
	snapshot *snapshot
	extras   []indexfile.Section
	maxBytes *int64
	budget   parallel.Budget
	// These began before the snapshot, and may be reading vectors that it lacks.
	earlierSearches  []*generation
	earlierSnapshots []*snapshotUse
}

func (w *writer) newSaver(options SaveOptions) *saver {
	ix := w.index
	s := &saver{
		index:            ix,
		snapshot:         w.newSnapshot(),
		extras:           ix.extraSections(),
		maxBytes:         options.MaxBytes,
		budget:           parallel.Budget{Threads: 1, Progress: options.Progress},
		earlierSearches:  slices.Clone(ix.past),
		earlierSnapshots: slices.Clone(w.snapshotsInUse()),
	}
	s.snapshot.use.isSave = true
	return s
}

func (s *saver) end() {
	s.snapshot.endUse()
	s.snapshot.release()
}

func (s *saver) write(destination io.Writer) (size int64, err error) {
	b, kind := &s.snapshot.base, s.snapshot.kind()
	sections := func() []indexfile.Section { return append(kind.Sections(b), s.extras...) }
	if err := s.snapshot.completeRecords(s.budget); err != nil {
		return 0, err
	}
	if err := kind.ForgetRemoved(b); err != nil {
		return 0, err
	}
	// The later steps change the size of no section, so a file that is too large is spared them.
	size = indexfile.Size(sections())
	if s.maxBytes != nil && size > *s.maxBytes {
		return size, ErrTooLarge
	}
	if err := s.snapshot.completeKind(s.budget); err != nil {
		return 0, err
	}
	if err := s.scrub(b, kind); err != nil {
		return 0, err
	}
	return size, indexfile.Write(destination, kind.FileKind(), sections(), s.budget.Progress)
}

// scrub leaves nothing of a removed vector in the snapshot's rows and codes.
func (s *saver) scrub(b *engine.Base, kind engine.Kind) error {
	if b.Live < b.Count {
		if err := s.awaitReadersOfRemoved(b); err != nil {
			return err
		}
		if err := b.Scrub(kind, s.budget); err != nil {
			return err
		}
	}
	refitted, err := b.RefitStaleCodes(s.budget)
	if refitted {
		s.shareCodes(b)
	}
	return err
}

// awaitReadersOfRemoved waits for earlier snapshots, and for the searches that began before the last removal, since they may still return its vector.
func (s *saver) awaitReadersOfRemoved(b *engine.Base) error {
	var lastRemoval uint64
	for _, record := range b.Records.Items[:b.Count] {
		if record.Removed != store.Never {
			lastRemoval = max(lastRemoval, record.Removed)
		}
	}
	seesRemoved := func(g *generation) bool { return g.isPinned() && g.base.Version < lastRemoval }
	goesOn := func(use *snapshotUse) bool { return !use.hasEnded() }
	for slices.ContainsFunc(s.earlierSearches, seesRemoved) || slices.ContainsFunc(s.earlierSnapshots, goesOn) {
		if err := s.budget.Err(); err != nil {
			return err
		}
		time.Sleep(100 * time.Microsecond)
	}
	return nil
}

// shareCodes gives the index the codes of its file, so that both find the same, unless a write has come since.
func (s *saver) shareCodes(saved *engine.Base) {
	hasLock := s.index.writing.TryLock()
	if !hasLock {
		return
	}
	w, err := s.index.beginLockedWrite()
	if err != nil {
		return
	}
	defer w.end()
	if w.draft.base.Version != saved.Version {
		return
	}
	for i, codes := range w.draft.base.AllCodes() {
		codes.Drop(codes.Kind)
		*codes = *saved.AllCodes()[i]
		arena.RetainAll(codes.Arrays())
	}
	w.MakeCurrent() // A save is no write, so saving twice gives the same bytes.
}
