package core

import (
	"io"
	"slices"

	"annpar/core/indexfile"
	"annpar/core/team"
)

// A saver writes a snapshot to a file.
type saver struct {
	*snapshot
	index  *Index
	budget team.Budget
	blob   []indexfile.Section
	// These began before the snapshot, and may be reading vectors that it lacks.
	searches []*generation
	readings []*reading
}

// Save returns the size of the index as a file, and writes it if that is within room. The file holds no removed vector.
// Writers wait only until it has a snapshot, which it shows by advancing the progress. If there is no memory for one, they wait to the end.
func (ix *Index) Save(destination io.Writer, room int64, progress *Progress) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	s := saver{
		snapshot: w.newSnapshot(),
		index:    ix,
		budget:   team.Budget{Threads: 1, Progress: progress},
		blob:     ix.blobSections(),
		searches: slices.Clone(ix.past),
		readings: slices.Clone(w.readings()),
	}
	s.reading.isSave = true
	if w.isolate(s.snapshot) == nil {
		w.end()
		progress.Advance(1)
	} else {
		defer w.end()
	}
	defer s.release()
	defer s.endReading()
	return s.write(destination, room)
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
	return slices.Concat(s.structure().sections(&s.state), s.scrubbedSections(), s.blob)
}
