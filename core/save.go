package core

import (
	"errors"
	"io"
	"slices"

	"annpar/core/indexfile"
	"annpar/core/parallel"
)

// A saver writes a snapshot to a file.
type saver struct {
	*snapshot
	index  *Index
	budget parallel.Budget
	extras []indexfile.Section
	// These began before the snapshot, and may be reading vectors that it lacks.
	searches []*generation
	readings []*reading
}

// Save returns the size of the index as a file, and writes it if that is within room. The file holds no removed vector.
// Writers wait only until it has a snapshot, when it sets the progress's Done to 1. If memory is short, they wait to the end.
func (ix *Index) Save(destination io.Writer, room int64, progress *Progress) (size int64, err error) {
	size, err = ix.saveBesideWriters(destination, room, progress)
	if errors.Is(err, ErrNoMemory) { // Nothing has been written by then.
		return ix.saveAsWriter(destination, room, progress)
	}
	return size, err
}

func (ix *Index) saveBesideWriters(destination io.Writer, room int64, progress *Progress) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	s := w.newSaver(progress)
	defer s.end()
	err = w.isolate(s.snapshot)
	w.end()
	if err != nil {
		return 0, err
	}
	progress.Advance(1)
	return s.write(destination, room)
}

func (ix *Index) saveAsWriter(destination io.Writer, room int64, progress *Progress) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	defer w.end()
	w.abandonJobAndBackOff()
	s := w.newSaver(progress)
	defer s.end()
	return s.write(destination, room)
}

func (w *writer) newSaver(progress *Progress) *saver {
	ix := w.index
	s := &saver{
		snapshot: w.newSnapshot(),
		index:    ix,
		budget:   parallel.Budget{Threads: 1, Progress: progress},
		extras:   append(ix.overdueSections(), ix.blobSections()...),
		searches: slices.Clone(ix.past),
		readings: slices.Clone(w.readings()),
	}
	s.reading.isSave = true
	return s
}

func (s *saver) end() {
	s.endReading()
	s.release()
}

func (s *saver) write(destination io.Writer, room int64) (size int64, err error) {
	if err := s.completeRecords(s.budget); err != nil {
		return 0, err
	}
	if err := s.forgetInCentroids(); err != nil {
		return 0, err
	}
	size = indexfile.Size(s.sections())
	if size > room {
		return size, nil
	}
	if err := s.completeLinks(s.budget); err != nil {
		return 0, err
	}
	if err := s.scrub(); err != nil {
		return 0, err
	}
	return size, indexfile.Write(destination, s.fileKind(), s.sections(), s.budget.Progress)
}

func (s *saver) sections() []indexfile.Section {
	return slices.Concat(s.structure().sections(&s.state), s.scrubbedSections(), s.extras)
}
