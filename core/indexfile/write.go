package indexfile

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"annpar/core/parallel"
)

// A Section is one named part of a file.
type Section struct {
	Name     string // of up to 16 bytes
	Version  uint32
	Optional bool
	Data     []byte
}

func directoryOf(sections []Section) []entry {
	entries := make([]entry, len(sections))
	for i, s := range sections {
		entries[i] = entry{Name: newName(s.Name), Version: s.Version, Bytes: int64(len(s.Data))}
		if s.Optional {
			entries[i].Flags = optionalFlag
		}
	}
	return entries
}

// Size is how many bytes Write writes.
func Size(sections []Section) int64 {
	_, size := layOut(directoryOf(sections))
	return size
}

// Encode is the bytes of a fixed-size value, as files hold them.
func Encode(value any) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return data
}

// padding is the zeros that follow so many bytes.
func padding(size int) []byte { return make([]byte, padded(int64(size))-int64(size)) }

// Write writes a whole file.
func Write(destination io.Writer, kind string, sections []Section, progress *parallel.Progress) error {
	directory := Encode(directoryOf(sections))
	directory = append(directory, padding(len(directory))...)
	h := header{
		Magic:        magic,
		Version:      Version,
		Sections:     uint32(len(sections)),
		Kind:         newName(kind),
		FileBytes:    Size(sections),
		DirectorySum: crc32.Checksum(directory, castagnoli),
	}
	h.Sum = crc32.Checksum(Encode(h)[:headerBytes-sumBytes], castagnoli)

	// A bufio.Writer repeats its first error, so not every call has to be checked.
	out := bufio.NewWriter(destination)
	out.Write(Encode(h))
	out.Write(directory)
	var sums []uint32
	for _, s := range sections {
		for block := range slices.Chunk(s.Data, blockBytes) {
			pad := padding(len(block))
			sum := crc32.Checksum(block, castagnoli)
			sum = crc32.Update(sum, castagnoli, pad)
			sums = append(sums, sum)
			out.Write(block)
			if _, err := out.Write(pad); err != nil {
				return err
			}
			if err := progress.Err(); err != nil {
				return err
			}
		}
	}
	out.Write(Encode(sums))
	return out.Flush()
}
