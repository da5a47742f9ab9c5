//go:build !race

package arena

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20
	// From this size on, a region counts as large.
	largeBytes = hugePage / 2
	// A large allocation has to leave this much memory.
	headroom = 96 << 20
	// A large region reserves address space, which is free, so that it seldom
	// has to be copied: a copy doubles its memory for a moment.
	reserveFactor = 256
	reserveLimit  = 64 << 30
	// A region with a reserve, or in a file, takes up to three of the process's 65,000 mappings.
	maxUnmerged = 15_000
	readWrite   = unix.PROT_READ | unix.PROT_WRITE
)

// A region is a mapping of which the first committed bytes are usable.
type region struct {
	mapping   []byte
	memory    []byte // the aligned part of mapping
	committed int
	kind      regionKind
	views     atomic.Int32 // how many arrays hold the region
}

type regionKind uint8

const (
	plain    regionKind = iota // the kernel merges it with its neighbours
	small                      // like plain, but its addresses are kept for reuse
	unmerged                   // it has a reserve, or is in a file
)

var unmergedRegions atomic.Int64

// HasMappingsToSpare reports whether files should still be mapped.
func HasMappingsToSpare() bool { return unmergedRegions.Load() < maxUnmerged }

// mapAnonymous maps zeros. If that fails, it gives up the spare blocks and tries again.
func mapAnonymous(size, protection int) ([]byte, error) {
	for {
		mapping, err := mapPrivate(-1, 0, size, protection, unix.MAP_ANON)
		if err == nil {
			return mapping, nil
		}
		madeRoom := unmapSpareBlocks()
		if !madeRoom {
			return nil, err
		}
	}
}

// mapPrivate avoids unix.Mmap, whose register of mappings an adopted region is not in.
func mapPrivate(descriptor int, offset int64, size, protection, flags int) ([]byte, error) {
	address, err := unix.MmapPtr(descriptor, offset, nil, uintptr(size), protection, flags|unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(address), size), nil
}

func newFileRegion(descriptor int, offset int64, size int) (*region, error) {
	skip := int(offset % int64(unix.Getpagesize())) // A mapping has to start at a page.
	mapping, err := mapPrivate(descriptor, offset-int64(skip), skip+size, readWrite, unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	unmergedRegions.Add(1)
	return &region{mapping: mapping, memory: mapping[skip:], committed: size, kind: unmerged}, nil
}

// adopted copies a region that was inherited through a fork.
// It trusts only the bytes in use to be committed: the fork may have caught a trim halfway.
func (r *region) adopted(size int) *region {
	own := &region{mapping: r.mapping, memory: r.memory, committed: r.committed, kind: r.kind}
	if r.kind != small {
		own.committed = min(r.committed, wholeHugePages(size))
	}
	if r.kind == unmerged {
		unmergedRegions.Add(1)
	}
	return own
}

// leaveHeadroom fails unless a large allocation would leave some memory. The
// Go runtime ends the process when it cannot grow its heap or start a thread.
func leaveHeadroom(size int) error {
	if size < largeBytes {
		return nil
	}
	mapping, err := mapAnonymous(size+headroom, readWrite)
	if err != nil {
		return err
	}
	unmap(mapping)
	return nil
}

func unmap(mapping []byte) { _ = unix.MunmapPtr(unsafe.Pointer(&mapping[0]), uintptr(len(mapping))) }

func mapWithHeadroom(size int) ([]byte, error) {
	if err := leaveHeadroom(size); err != nil {
		return nil, err
	}
	return mapAnonymous(size, readWrite)
}

// newFixedRegion makes a region that cannot grow past its size.
func newFixedRegion(size int) (*region, error) {
	kind, allocate := plain, mapWithHeadroom
	if size <= maxSmallBytes {
		kind, allocate = small, takeSmallBlock
	}
	mapping, err := allocate(size)
	if err != nil {
		return nil, err
	}
	return &region{mapping: mapping, memory: mapping[:size], committed: size, kind: kind}, nil
}

// newGrowableRegion makes a region that can grow in place, to at least twice its size.
func newGrowableRegion(size int) (*region, error) {
	if size < largeBytes || !HasMappingsToSpare() {
		return newFixedRegion(2 * size)
	}
	reserved := wholeHugePages(reserveFor(size))
	mapping, err := mapAnonymous(reserved+hugePage, unix.PROT_NONE)
	if err != nil {
		return nil, err
	}
	// The memory starts at the first address that is a multiple of a huge page.
	start := int(-uintptr(unsafe.Pointer(&mapping[0])) % hugePage)
	unmergedRegions.Add(1)
	r := &region{mapping: mapping, memory: mapping[start : start+reserved], kind: unmerged}
	adviseHugePages(r.memory)
	if err := r.commit(size); err != nil {
		r.free()
		return nil, err
	}
	return r, nil
}

// reserveFor is the address space to reserve for a large region. It is modest if the process has a limit on that.
func reserveFor(size int) int {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_AS, &limit)
	if err != nil || limit.Cur != unix.RLIM_INFINITY {
		return 2 * size
	}
	generous := min(size, reserveLimit/reserveFactor) * reserveFactor
	return max(4*size, generous)
}

func wholeHugePages(size int) int { return (size + hugePage - 1) / hugePage * hugePage }

// commit makes at least the first size bytes usable.
func (r *region) commit(size int) error {
	if size <= r.committed {
		return nil
	}
	size = min(wholeHugePages(size), len(r.memory))
	if err := leaveHeadroom(size - r.committed); err != nil {
		return err
	}
	if err := unix.Mprotect(r.memory[r.committed:size], readWrite); err != nil {
		return err
	}
	r.committed = size
	return nil
}

// trim gives back the huge pages past size bytes. If the kernel refuses, they stay committed.
func (r *region) trim(size int) {
	size = wholeHugePages(size)
	if r.kind == small || size >= r.committed {
		return
	}
	spare := r.memory[size:r.committed]
	if err := unix.Madvise(spare, unix.MADV_DONTNEED); err != nil {
		return
	}
	if err := unix.Mprotect(spare, unix.PROT_NONE); err != nil {
		return
	}
	r.committed = size
}

func (r *region) free() {
	switch r.kind {
	case small:
		freeSmallBlock(r.mapping)
	case unmerged:
		unmergedRegions.Add(-1)
		r.unmapInPieces()
	default:
		r.unmapInPieces()
	}
}

// unmapInPieces first drops the pages a few at a time, since meanwhile the process's other threads can map nothing.
func (r *region) unmapInPieces() {
	const pieceBytes = 4 * hugePage
	for rest := r.memory[:r.committed]; len(rest) > pieceBytes; rest = rest[pieceBytes:] {
		dropPages(rest[:pieceBytes])
	}
	unmap(r.mapping)
}
