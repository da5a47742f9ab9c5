package indexfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/parallel"
)

// A Source is the bytes of a file.
type Source struct {
	io.ReaderAt
	Size int64
	// If Mapping is set, large sections are mapped through it, not read.
	Mapping    *Mapping
	descriptor int
}

// A Reader hands out the sections of a file. After an error it does nothing, and Finish returns that error.
type Reader struct {
	Kind    string
	source  Source
	budget  parallel.Budget
	entries []entry
	places  []place // for each entry
	taken   []bool  // for each entry, whether its section has been loaded
	err     error
}

// Open checks the header and the directory of a file of one of some kinds.
func Open(source Source, kinds []string, budget parallel.Budget) (*Reader, error) {
	r := &Reader{source: source, budget: budget}
	h, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	r.Kind = h.Kind.String()
	if !slices.Contains(kinds, r.Kind) {
		return nil, Corrupt("it holds a %q index, which needs a newer annpar", h.Kind)
	}
	r.entries, err = r.readDirectory(h)
	if err != nil {
		return nil, err
	}
	places, claimedBytes := layOut(r.entries)
	// Such sizes could cancel out or overflow in the sum.
	hasImpossibleSize := func(e entry) bool { return e.Bytes < 0 || e.Bytes > source.Size }
	if claimedBytes != source.Size || slices.ContainsFunc(r.entries, hasImpossibleSize) {
		return nil, Corrupt("its sections do not add up to its %d bytes", source.Size)
	}
	r.places = places
	r.taken = make([]bool, len(r.entries))
	return r, nil
}

func (r *Reader) readHeader() (h header, err error) {
	raw := make([]byte, min(headerBytes, r.source.Size))
	if err := r.readAt(raw, 0); err != nil {
		return h, err
	}
	_, decodeErr := binary.Decode(raw, binary.LittleEndian, &h)
	firstBytes := raw[:min(len(raw), len(magic))]
	switch {
	case len(raw) == 0:
		err = Corrupt("it is empty")
	case !bytes.HasPrefix(magic[:], firstBytes):
		err = Corrupt("it is another kind of file, or its first bytes are damaged")
	case decodeErr != nil:
		err = Corrupt("it is truncated within its header")
	case crc32.Checksum(raw[:headerBytes-sumBytes], castagnoli) != h.Sum:
		err = Corrupt("its header is damaged")
	case h.Version != Version:
		err = Corrupt("it has format version %d, which needs a newer annpar; this one reads version %d", h.Version, Version)
	case h.FileBytes > r.source.Size:
		err = Corrupt("it is truncated: it has %d of the %d bytes that its header claims", r.source.Size, h.FileBytes)
	case h.FileBytes != r.source.Size:
		err = Corrupt("it has %d bytes, more than the %d that its header claims", r.source.Size, h.FileBytes)
	case h.Sections > maxSections:
		err = Corrupt("it claims %d sections", h.Sections)
	}
	return h, err
}

func (r *Reader) readDirectory(h header) ([]entry, error) {
	raw := make([]byte, directoryBytes(int(h.Sections)))
	if err := r.readAt(raw, headerBytes); err != nil {
		return nil, err
	}
	entries := make([]entry, h.Sections)
	_, err := binary.Decode(raw, binary.LittleEndian, entries)
	if err != nil || crc32.Checksum(raw, castagnoli) != h.DirectorySum {
		return nil, Corrupt("its list of sections is damaged")
	}
	return entries, nil
}

func (r *Reader) readAt(buffer []byte, offset int64) error {
	if len(buffer) == 0 {
		return nil
	}
	_, err := r.source.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		return Corrupt("it is truncated")
	}
	return err
}

// find returns a section's number in the directory, or -1.
func (r *Reader) find(name string, version uint32) int {
	return slices.IndexFunc(r.entries, func(e entry) bool { return e.Name == newName(name) && e.Version == version })
}

// Has reports whether the file has a section in the given version.
func (r *Reader) Has(name string, version uint32) bool { return r.find(name, version) >= 0 }

// SizeOf is the bytes of a section in the given version, or 0 if there is none.
func (r *Reader) SizeOf(name string, version uint32) int64 {
	i := r.find(name, version)
	if i < 0 {
		return 0
	}
	return r.entries[i].Bytes
}

// Err is the first error so far.
func (r *Reader) Err() error { return r.err }

// take loads the i-th section, and verifies it. The caller releases the data, even after an error.
func (r *Reader) take(i int) (data arena.Array[byte], err error) {
	e, at := r.entries[i], r.places[i]
	r.taken[i] = true
	sums := make([]uint32, blocksOf(e.Bytes))
	if err := r.readAt(arena.AsBytes(sums), at.sums); err != nil {
		return data, err
	}
	size := int(padded(e.Bytes))
	mapped := r.source.Mapping != nil && size >= minMappedBytes && arena.HasMappingsToSpare()
	if mapped {
		data, err = r.source.Mapping.mapSection(r.source.descriptor, at.data, size, sums)
	} else {
		err = data.Grow(size)
	}
	if err != nil {
		return data, err
	}
	// Two blocks make a huge page, which two threads should not both fault in.
	const blocksPerGrain = 2
	err = r.budget.For(len(sums), blocksPerGrain, func(_, start, end int) error {
		for number := start; number < end; number++ {
			offset := number * blockBytes
			content := data.Items[offset:min(offset+blockBytes, size)]
			if !mapped {
				if err := r.readAt(content, at.data+int64(offset)); err != nil {
					return err
				}
			}
			if crc32.Checksum(content, castagnoli) != sums[number] {
				return Corrupt("its section %q is damaged: a checksum does not match", e.Name)
			}
		}
		return nil
	})
	return data, err
}

// Array loads a section that must hold count items into an empty array.
func Array[T any](r *Reader, name string, version uint32, count int, array *arena.Array[T]) {
	if r.err != nil {
		return
	}
	size := int64(count) * int64(unsafe.Sizeof(*new(T)))
	data, err := r.takeNamed(name, version, size)
	if err != nil {
		data.Release()
		r.err = err
		return
	}
	*array = arena.Cast[T](data, count)
}

// takeNamed is take for a section that must be there, and have a size.
func (r *Reader) takeNamed(name string, version uint32, size int64) (data arena.Array[byte], err error) {
	i := r.find(name, version)
	if i < 0 {
		return data, Corrupt("it has no section %q of version %d; it may need a newer annpar", name, version)
	}
	if r.entries[i].Bytes != size {
		return data, Corrupt("its section %q has %d bytes; expected %d", name, r.entries[i].Bytes, size)
	}
	return r.take(i)
}

// Value loads a section that holds a fixed-size value.
func (r *Reader) Value(name string, version uint32, value any) {
	var data arena.Array[byte]
	defer data.Release()
	Array(r, name, version, binary.Size(value), &data)
	if r.err == nil {
		_, r.err = binary.Decode(data.Items, binary.LittleEndian, value)
	}
}

// Finish verifies the sections that were not asked for, all of which must be optional.
func (r *Reader) Finish() error {
	for i, e := range r.entries {
		if r.err != nil {
			break
		}
		if r.taken[i] {
			continue
		}
		if e.Flags&optionalFlag == 0 {
			return Corrupt("its section %q, version %d, needs a newer annpar", e.Name, e.Version)
		}
		var data arena.Array[byte]
		data, r.err = r.take(i)
		data.Release()
	}
	return r.err
}
