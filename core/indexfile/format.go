// Package indexfile is the container that every kind of index is saved in: named
// sections, of which every byte is checksummed. docs/file-format.md describes it.
package indexfile

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
)

// Version is that of the container. Each section has a version of its own.
const Version = 1

const (
	// The directory and each section are padded to a multiple of this, so that a mapped section can be used in place.
	alignment = 64
	// Each block of a section has a checksum of its own, so that threads can share the verifying.
	blockBytes  = 1 << 20
	maxSections = 256
	// An optional section can be passed over by a reader that does not know it.
	optionalFlag = 1
)

var (
	magic      = [8]byte{0x89, 'A', 'N', 'N', 'P', 'A', 'R', '\n'}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// ErrCorrupt is wrapped by every complaint about what a file holds.
var ErrCorrupt = errors.New("not a usable annpar index")

// Corrupt makes an ErrCorrupt.
func Corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// A name is text that is padded with zeros.
type name [16]byte

func newName(text string) (n name) {
	copy(n[:], text)
	return n
}

func (n name) String() string { return string(bytes.TrimRight(n[:], "\x00")) }

// The header keeps its size and its checksum, the last field, in every version.
type header struct {
	Magic             [8]byte
	Version, Sections uint32
	Kind              name
	FileBytes         int64
	DirectorySum      uint32
	_                 [16]byte
	Sum               uint32
}

const (
	headerBytes = 64
	entryBytes  = 32
	sumBytes    = 4
)

// An entry of the directory describes one section.
type entry struct {
	Name           name
	Version, Flags uint32
	Bytes          int64
}

func padded(size int64) int64 { return (size + alignment - 1) / alignment * alignment }

func blocksOf(size int64) int64 { return (size + blockBytes - 1) / blockBytes }

// A place is where a section and its checksums lie in the file.
type place struct{ data, sums int64 }

// directoryBytes is the size of the padded directory of so many sections.
func directoryBytes(sections int) int64 { return padded(int64(sections) * entryBytes) }

// layOut finds the places from the directory alone: the sections lie in order, and then their checksums.
func layOut(entries []entry) (places []place, fileBytes int64) {
	places = make([]place, len(entries))
	fileBytes = headerBytes + directoryBytes(len(entries))
	for i, e := range entries {
		places[i].data = fileBytes
		fileBytes += padded(e.Bytes)
	}
	for i, e := range entries {
		places[i].sums = fileBytes
		fileBytes += sumBytes * blocksOf(e.Bytes)
	}
	return places, fileBytes
}
