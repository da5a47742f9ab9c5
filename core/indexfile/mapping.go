package indexfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/parallel"
)

const (
	// A smaller section is read: it is not worth one of the process's limited mappings.
	minMappedBytes = 256 << 10
	canaryText     = "unharmed"
	// After a stat of the file, the next one waits so many times as long as a stat takes.
	statSpacing = 20
)

// A Mapping is the sections of a file that are mapped. Another program can change them
// at any time, so it watches the file. Its exported methods may be called on nil.
//
// Truncation, as by cp, discards even a private copy of a page, which a canary shows
// at no cost. A write in place shows in the file's modification time.
type Mapping struct {
	path     string // empty if the system does not tell
	size     int64
	sections []arena.Array[byte] // not retained: they belong to the index
	blocks   []block

	lock   sync.RWMutex      // guards canary and status
	canary arena.Array[byte] // the end of the file, overwritten with canaryText
	status unix.Stat_t       // as of when the blocks were last verified

	changed   atomic.Bool  // once set, it stays set
	nextStat  atomic.Int64 // when the next stat is due, by parallel.Now
	statNanos atomic.Int64 // how long the quickest stat took
}

// A block is a mapped piece of the file, with its checksum.
type block struct {
	offset int64
	size   int
	sum    uint32
}

func newMapping(file *os.File) (*Mapping, error) {
	m := new(Mapping)
	if err := unix.Fstat(int(file.Fd()), &m.status); err != nil {
		return nil, err
	}
	m.size = m.status.Size
	// A descriptor for each index would use up the process's, so the file is watched by name.
	m.path, _ = os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	return m, nil
}

// mapSection maps size bytes, whose blocks should have the given checksums.
func (m *Mapping) mapSection(descriptor int, offset int64, size int, sums []uint32) (data arena.Array[byte], err error) {
	if len(m.sections) == 0 {
		m.canary, err = arena.MapFile(descriptor, m.size-int64(len(canaryText)), len(canaryText))
		if err != nil {
			return data, err
		}
		copy(m.canary.Items, canaryText)
	}
	data, err = arena.MapFile(descriptor, offset, size)
	if err != nil {
		return data, err
	}
	section := data
	section.Items = nil // They may be unmapped before the watch ends.
	m.sections = append(m.sections, section)
	for i, sum := range sums {
		start := i * blockBytes
		m.blocks = append(m.blocks, block{offset: offset + int64(start), size: min(blockBytes, size-start), sum: sum})
	}
	return data, nil
}

// Guard runs work that may read the sections. If the file has changed by the end, that is its error.
func (m *Mapping) Guard(work func() error) error {
	if m == nil || !m.matters() {
		return fault.Guard(work)
	}
	if err := m.Check(); err != nil {
		return err
	}
	err := fault.Guard(work)
	if errors.Is(err, fault.ErrPanic) {
		m.nextStat.Store(0) // A changed file would explain the panic, so a stat is due now.
	}
	if changed := m.Check(); changed != nil {
		return changed
	}
	return err
}

// matters reports whether the file still needs watching. It does not once writes have moved
// every section to memory, unless it was seen to change, since a write may have copied the damage.
func (m *Mapping) matters() bool {
	return m.changed.Load() || slices.ContainsFunc(m.sections, arena.Array[byte].IsLive)
}

// Check fails, from then on, once the file is seen to have changed.
func (m *Mapping) Check() error {
	if m == nil {
		return nil
	}
	// The canary comes last, since reading it can fault, and the host may have a handler for that.
	if !m.changed.Load() && !m.wasOverwritten() && !m.wasTruncated() {
		return nil
	}
	m.changed.Store(true)
	return Corrupt("the mapped file %q was changed in place; load it again, and replace such a file only by renaming another over it", m.path)
}

// wasTruncated reports whether the canary is gone.
func (m *Mapping) wasTruncated() bool {
	m.lock.RLock()
	defer m.lock.RUnlock()
	intact := false
	_ = fault.Guard(func() error { // A fault leaves intact false.
		intact = len(m.canary.Items) == 0 || string(m.canary.Items) == canaryText
		return nil
	})
	return !intact
}

// wasOverwritten stats the file if that is due, and verifies its blocks if it was touched.
func (m *Mapping) wasOverwritten() bool {
	start := parallel.Now()
	isDue := int64(start) >= m.nextStat.Load()
	if !isDue || len(m.blocks) == 0 {
		return false
	}
	var status unix.Stat_t
	err := unix.Stat(m.path, &status)
	m.scheduleStat(start)
	if err != nil || !m.wasTouched(&status) {
		return false
	}

	m.lock.Lock()
	defer m.lock.Unlock()
	if m.changed.Load() || m.isAsVerified(&status) { // Another thread has verified it meanwhile.
		return m.changed.Load()
	}
	if status.Size != m.size || !m.blocksMatch() {
		m.changed.Store(true)
		return true
	}
	m.status = status
	return false
}

// scheduleStat keeps the cost low on a file system whose stat is slow. It goes by the quickest one so far.
func (m *Mapping) scheduleStat(start time.Duration) {
	took := int64(parallel.Now() - start)
	quickest := m.statNanos.Load()
	if quickest > 0 {
		took = min(took, quickest)
	}
	m.statNanos.Store(took)
	m.nextStat.Store(int64(start) + statSpacing*took)
}

// wasTouched is false for another file under the same name, since the mapped one then lives on.
func (m *Mapping) wasTouched(status *unix.Stat_t) bool {
	m.lock.RLock()
	defer m.lock.RUnlock()
	sameFile := status.Dev == m.status.Dev && status.Ino == m.status.Ino
	return sameFile && !m.isAsVerified(status)
}

func (m *Mapping) isAsVerified(status *unix.Stat_t) bool {
	return status.Mtim == m.status.Mtim && status.Size == m.status.Size
}

// blocksMatch tells a file that was only touched from one that was written to.
func (m *Mapping) blocksMatch() bool {
	file, err := os.Open(m.path)
	if err != nil {
		return false
	}
	defer file.Close()
	buffer := make([]byte, 64<<10)
	for _, b := range m.blocks {
		sum := crc32.New(castagnoli)
		_, err := io.CopyBuffer(sum, io.NewSectionReader(file, b.offset, int64(b.size)), buffer)
		if err != nil || sum.Sum32() != b.sum {
			return false
		}
	}
	return true
}

// Adopt copies a mapping that was inherited through a fork.
func (m *Mapping) Adopt() *Mapping {
	if m == nil {
		return nil
	}
	own := &Mapping{
		path:     m.path,
		size:     m.size,
		sections: m.sections,
		blocks:   m.blocks,
		canary:   m.canary,
		status:   m.status,
	}
	own.canary.Adopt()
	own.changed.Store(m.changed.Load())
	return own
}

// Close ends the watch. The sections stay their owners'.
func (m *Mapping) Close() {
	if m == nil {
		return
	}
	m.lock.Lock()
	defer m.lock.Unlock()
	m.canary.Release()
}
