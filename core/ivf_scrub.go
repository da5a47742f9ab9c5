package core

import (
	"annpar/core/arena"
	"annpar/core/indexfile"
)

// scrubbedSection is empty. It marks an IVF file whose centroids stand for no removed vector.
const scrubbedSection = "scrubbed"

// forgetInCentroids gives the snapshot the lists that a file is to hold.
// The index keeps its own centroids, since new ones would need new codes for their lists.
func (s *saver) forgetInCentroids() error {
	if !s.lists.Ready() {
		return nil
	}
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(s.Count); err != nil {
		return err
	}
	saved, err := s.lists.Forgetful(&s.Store, s.slotsInUse(s.Count, memory.Items))
	if err != nil {
		return err
	}
	s.lists.Release()
	s.lists = saved
	return nil
}

func (s *state) scrubbedSections() []indexfile.Section {
	if !s.lists.Ready() {
		return nil
	}
	return []indexfile.Section{optional(scrubbedSection, nil)}
}

// distrustCentroids makes the next save mend the centroids of a file that was not scrubbed.
func (s *state) distrustCentroids(file *indexfile.Reader) {
	if s.lists.Ready() && !file.Has(scrubbedSection, sectionVersion) {
		s.lists.AssumeLosses(s.Live)
	}
}
