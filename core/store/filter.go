package store

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
)

const (
	// Up to this many allowed ids are always scanned, so they need no bit for each slot.
	maxListed = 2048
	// A filter remembers masks for several indexes, and for searches a few versions behind.
	keptMasks = 8
)

// ErrFilterClosed is returned for a filter that is used after Close.
var ErrFilterClosed = errors.New("the filter is closed")

// A Filter is the ids that a search may return, or may not. Any number of
// threads and indexes may share it.
type Filter struct {
	exclude bool

	lock   sync.Mutex // guards the fields below
	ids    arena.Array[int64]
	sorted bool
	closed bool
	masks  []Mask // the latest last
}

// NewFilter copies the ids.
func NewFilter(ids []int64, exclude bool) (*Filter, error) {
	f := &Filter{exclude: exclude}
	err := f.ids.Reserve(len(ids))
	copy(f.ids.Items, ids)
	return f, err
}

// Close frees the filter. Searches under way finish normally.
func (f *Filter) Close() {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.ids.Release()
	for i := range f.masks {
		f.masks[i].Release()
	}
	f.masks = nil
	f.closed = true
}

// Mask returns the filter's slots in a store. The caller releases it. A nil filter allows all.
func (f *Filter) Mask(s *Store, progress *parallel.Progress) (Mask, error) {
	if f == nil {
		return Mask{}, nil
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.closed {
		return Mask{}, ErrFilterClosed
	}
	earlier := f.latestMaskFor(s)
	if earlier != nil && earlier.version == s.Version {
		earlier.Retain()
		return *earlier, nil
	}

	m := Mask{Active: true, layout: s.layout, version: s.Version}
	var err error
	if !f.exclude && len(f.ids.Items) <= maxListed {
		err = f.list(s, &m)
	} else {
		err = f.markAll(s, &m, earlier, progress)
	}
	if err != nil {
		m.Release()
		return Mask{}, err
	}
	f.remember(m)
	return m, nil
}

// latestMaskFor returns the remembered mask that is nearest to the store's version without being ahead of it, or nil.
func (f *Filter) latestMaskFor(s *Store) *Mask {
	var latest *Mask
	for i := range f.masks {
		m := &f.masks[i]
		if m.layout != s.layout || m.version > s.Version {
			continue
		}
		if latest == nil || m.version > latest.version {
			latest = m
		}
	}
	return latest
}

// remember keeps a copy of a mask, in place of the oldest if there is no room.
func (f *Filter) remember(m Mask) {
	if len(f.masks) == keptMasks {
		f.masks[0].Release()
		f.masks = slices.Delete(f.masks, 0, 1)
	}
	m.Retain()
	f.masks = append(f.masks, m)
}

// list gives the mask a sorted list of the allowed slots.
func (f *Filter) list(s *Store, m *Mask) error {
	if err := m.list.Reserve(len(f.ids.Items)); err != nil {
		return err
	}
	slots := m.list.Items[:0]
	for _, id := range f.ids.Items {
		if slot, found := s.Find(id); found {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	m.Count = len(slices.Compact(slots))
	return nil
}

// markAll gives the mask a bit for each slot. It starts from an earlier mask, unless that is nil.
func (f *Filter) markAll(s *Store, m, earlier *Mask, progress *parallel.Progress) (err error) {
	if err := m.words.Reserve(s.Count/64 + 1); err != nil {
		return err
	}
	if earlier == nil {
		err = f.markByID(s, m.words.Items, progress)
	} else {
		copy(m.words.Items, earlier.words.Items)
		err = f.markChanges(s, m.words.Items, earlier.version, progress)
	}
	for _, word := range m.words.Items {
		m.Count += bits.OnesCount64(word)
	}
	return err
}

func setBit(words []uint64, slot uint32, on bool) {
	bit := uint64(1) << (slot % 64)
	if on {
		words[slot/64] |= bit
	} else {
		words[slot/64] &^= bit
	}
}

// markByID fills words that are all zero, by looking up each of the filter's ids.
func (f *Filter) markByID(s *Store, words []uint64, progress *parallel.Progress) error {
	if f.exclude {
		for slot := range uint32(s.Count) {
			setBit(words, slot, s.Live == s.Count || s.Visible(slot))
		}
	}
	for ids := range slices.Chunk(f.ids.Items, idsPerPrefetch) {
		s.prefetchIDs(ids)
		for _, id := range ids {
			if slot, found := s.Find(id); found {
				setBit(words, slot, !f.exclude)
			}
		}
		if err := progress.Err(); err != nil {
			return err
		}
	}
	return nil
}

// markChanges brings the words of an earlier version up to date. It skips the blocks that no write has touched since.
func (f *Filter) markChanges(s *Store, words []uint64, since uint64, progress *parallel.Progress) error {
	if !f.sorted {
		slices.Sort(f.ids.Items)
		f.sorted = true
	}
	for start := 0; start < s.Count; start += blockSlots {
		if atomic.LoadUint64(&s.touched.Items[start/blockSlots]) <= since {
			continue
		}
		end := min(start+blockSlots, s.Count)
		for slot := uint32(start); slot < uint32(end); slot++ {
			record := &s.Records.Items[slot]
			if !record.VisibleAt(s.Version) {
				setBit(words, slot, false)
			} else if !record.VisibleAt(since) {
				_, listed := slices.BinarySearch(f.ids.Items, record.ID)
				setBit(words, slot, listed != f.exclude)
			}
		}
		if err := progress.Err(); err != nil {
			return err
		}
	}
	return nil
}
