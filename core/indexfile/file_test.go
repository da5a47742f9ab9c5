package indexfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"annpar/core/arena"
	"annpar/core/parallel"
)

const (
	testKind = "hnsw"
	mebibyte = 1 << 20
)

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// smallSections make a file of a few hundred bytes, with padding in its directory and in its sections.
func smallSections() []Section {
	return []Section{
		{Name: "sixteen letters!", Version: 1, Data: randomBytes(1, 100)},
		{Name: "empty", Version: 1},
		{Name: "extra", Version: 7, Optional: true, Data: randomBytes(2, 65)},
	}
}

// mixedSections also have sizes on either side of the end of a block.
func mixedSections() []Section {
	sections := smallSections()
	for i, size := range []int{mebibyte - 1, mebibyte, 2*mebibyte + 1} {
		sections = append(sections, Section{Name: fmt.Sprint("large ", i), Version: 2, Data: randomBytes(byte(3+i), size)})
	}
	return sections
}

func fileOf(t *testing.T, sections []Section) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, testKind, sections, nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func openSource(source Source) (*Reader, error) {
	return Open(source, []string{"ivf", testKind}, parallel.Budget{Threads: 2})
}

func open(file []byte) (*Reader, error) {
	return openSource(Source{ReaderAt: bytes.NewReader(file), Size: int64(len(file))})
}

func mustOpen(t *testing.T, file []byte) *Reader {
	t.Helper()
	r, err := open(file)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// load asks a file for some sections and finishes it. It fails the test if it is handed wrong bytes, or if memory leaks.
func load(t *testing.T, file []byte, wanted []Section) error {
	t.Helper()
	r, err := open(file)
	if err != nil {
		return err
	}
	regions := arena.InUse()
	for _, s := range wanted {
		var data arena.Array[byte]
		Array(r, s.Name, s.Version, len(s.Data), &data)
		if r.Err() == nil && !bytes.Equal(data.Items, s.Data) {
			t.Errorf("the section %q came back changed", s.Name)
		}
		data.Release()
	}
	err = r.Finish()
	if arena.InUse() != regions {
		t.Errorf("%d regions have leaked", arena.InUse()-regions)
	}
	return err
}

func expectCorrupt(t *testing.T, err error, complaint string) {
	t.Helper()
	if !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), complaint) {
		t.Errorf("got %v, want an ErrCorrupt that says %q", err, complaint)
	}
}

func crc32c(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func TestRoundTrip(t *testing.T) {
	for _, sections := range [][]Section{nil, smallSections(), mixedSections()} {
		file := fileOf(t, sections)
		if Size(sections) != int64(len(file)) {
			t.Errorf("Size is %d, but the file has %d bytes", Size(sections), len(file))
		}
		if kind := mustOpen(t, file).Kind; kind != testKind {
			t.Errorf("the kind is %q", kind)
		}
		slices.Reverse(sections) // A reader may ask in any order.
		if err := load(t, file, sections); err != nil {
			t.Error(err)
		}
	}
}

// The numbers here are those of docs/file-format.md, and on purpose not the package's constants.
func TestBytesFollowTheDocumentedLayout(t *testing.T) {
	sections := mixedSections()
	sections = append(sections, Section{Name: "odd one", Version: 1, Data: []byte{1}}) // An odd count pads the directory.
	file := fileOf(t, sections)

	u32 := func(offset int) uint32 { return binary.LittleEndian.Uint32(file[offset:]) }
	i64 := func(offset int) int { return int(binary.LittleEndian.Uint64(file[offset:])) }
	zeroPadded := func(text string, size int) string { return text + strings.Repeat("\x00", size-len(text)) }
	roundUp := func(size int) int { return (size + 63) / 64 * 64 }
	expect := func(what string, got, want any) {
		t.Helper()
		if got != want {
			t.Fatalf("%s is %.40v, want %.40v", what, got, want)
		}
	}

	directoryEnd := 64 + roundUp(32*len(sections))
	expect("the magic", string(file[:8]), "\x89ANNPAR\n")
	expect("the version", u32(8), uint32(1))
	expect("the number of sections", int(u32(12)), len(sections))
	expect("the kind", string(file[16:32]), zeroPadded("hnsw", 16))
	expect("the file's size", i64(32), len(file))
	expect("the directory's checksum", u32(40), crc32c(file[64:directoryEnd]))
	expect("the header's spare room", string(file[44:60]), zeroPadded("", 16))
	expect("the header's checksum", u32(60), crc32c(file[:60]))
	expect("the directory's padding", string(file[directoryEnd-32:directoryEnd]), zeroPadded("", 32))

	var sums []byte
	offset := directoryEnd
	for i, s := range sections {
		entry := 64 + 32*i
		flags := uint32(0)
		if s.Optional {
			flags = 1
		}
		expect("a name", string(file[entry:entry+16]), zeroPadded(s.Name, 16))
		expect("the version of "+s.Name, u32(entry+16), s.Version)
		expect("the flags of "+s.Name, u32(entry+20), flags)
		expect("the size of "+s.Name, i64(entry+24), len(s.Data))

		content := file[offset:][:roundUp(len(s.Data))]
		expect("the content of "+s.Name, string(content), zeroPadded(string(s.Data), len(content)))
		for block := range slices.Chunk(content, mebibyte) {
			sums = binary.LittleEndian.AppendUint32(sums, crc32c(block))
		}
		offset += len(content)
	}
	expect("the rest of the file", string(file[offset:]), string(sums))
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	sections := smallSections()
	file := fileOf(t, sections)
	required := sections[:2] // The optional section has to be verified though nobody asks for it.
	for i := range file {
		for bit := range 8 {
			file[i] ^= 1 << bit
			if err := load(t, file, required); !errors.Is(err, ErrCorrupt) {
				t.Fatalf("with bit %d of byte %d flipped, got %v", bit, i, err)
			}
			file[i] ^= 1 << bit
		}
	}
}

func TestEveryBlockOfALargeSectionIsVerified(t *testing.T) {
	sections := []Section{{Name: "large", Version: 1, Data: randomBytes(1, 3*mebibyte+1)}}
	file := fileOf(t, sections)
	const start = 128
	for _, offset := range []int{0, mebibyte - 1, mebibyte, 3*mebibyte - 1, 3 * mebibyte, 3*mebibyte + 63} {
		file[start+offset]++
		expectCorrupt(t, load(t, file, sections), `"large" is damaged`)
		file[start+offset]--
	}
}

func TestEveryMissingOrAddedByteIsRefused(t *testing.T) {
	sections := smallSections()
	file := fileOf(t, sections)
	expectCorrupt(t, load(t, nil, sections), "empty")
	for size := 1; size < len(file); size++ {
		expectCorrupt(t, load(t, file[:size], sections), "truncated")
	}
	for i := range file {
		expectCorrupt(t, load(t, slices.Concat(file[:i], file[i+1:]), sections), "")
	}
	expectCorrupt(t, load(t, append(file, 0), sections), "more than")
}

func TestFileThatShrinksWhileItIsReadIsRefused(t *testing.T) {
	file := fileOf(t, smallSections()[2:])
	r, err := openSource(Source{ReaderAt: bytes.NewReader(file[:len(file)-1]), Size: int64(len(file))})
	if err != nil {
		t.Fatal(err)
	}
	expectCorrupt(t, r.Finish(), "truncated")
}

func TestOnlyOptionalSectionsMayBePassedOver(t *testing.T) {
	sections := smallSections()
	file := fileOf(t, sections)
	if err := load(t, file, sections[:2]); err != nil {
		t.Error(err)
	}
	expectCorrupt(t, load(t, file, sections[1:]), `"sixteen letters!", version 1, needs a newer annpar`)
}

func TestSectionIsFoundByNameAndVersion(t *testing.T) {
	old := Section{Name: "codes", Version: 1, Optional: true, Data: []byte{1}}
	newer := Section{Name: "codes", Version: 2, Optional: true, Data: []byte{2, 2}}
	file := fileOf(t, []Section{old, newer})
	r := mustOpen(t, file)
	if !r.Has("codes", 2) || r.Has("codes", 3) || r.Has("code", 2) {
		t.Error("Has does not go by the whole name and the version")
	}
	if r.SizeOf("codes", 2) != 2 || r.SizeOf("codes", 3) != 0 {
		t.Error("SizeOf does not go by the version")
	}
	if err := load(t, file, []Section{newer}); err != nil {
		t.Error(err)
	}
	expectCorrupt(t, load(t, file, []Section{{Name: "codes", Version: 3}}), `no section "codes" of version 3`)
}

func TestReaderKeepsItsFirstError(t *testing.T) {
	r := mustOpen(t, fileOf(t, smallSections()))
	var words arena.Array[uint32]
	Array(r, "sixteen letters!", 1, 24, &words)
	Array(r, "sixteen letters!", 1, 25, &words)
	Array(r, "missing", 1, 0, &words)
	if words.Items != nil {
		t.Error("a section was loaded after an error")
	}
	expectCorrupt(t, r.Finish(), "has 100 bytes; expected 96")
}

// These files have the right checksums, as those of a later release or of another program would.
func TestUnknownOrImpossibleHeadersAreRefused(t *testing.T) {
	const firstSize, secondSize = 64 + 24, 96 + 24
	put32, put64 := binary.LittleEndian.PutUint32, binary.LittleEndian.PutUint64
	edits := []struct {
		complaint string
		apply     func(file []byte)
	}{
		{"another kind of file", func(file []byte) { copy(file, "PK") }},
		{"format version 2", func(file []byte) { put32(file[8:], 2) }},
		{"claims 257 sections", func(file []byte) { put32(file[12:], 257) }},
		{`"disk" index`, func(file []byte) { copy(file[16:], "disk") }},
		{"do not add up", func(file []byte) { put64(file[firstSize:], 200) }},
		{"do not add up", func(file []byte) { put64(file[secondSize:], math.MaxUint64) }}, // A size of −1 takes no room.
	}
	for _, edit := range edits {
		file := fileOf(t, smallSections())
		edit.apply(file)
		put32(file[40:], crc32c(file[64:192]))
		put32(file[60:], crc32c(file[:60]))
		_, err := open(file)
		expectCorrupt(t, err, edit.complaint)
	}
}

func TestWordsHoldEveryKindOfScalar(t *testing.T) {
	type scalars struct {
		signed   int32
		unsigned uint64
		float    float32
		yes, no  bool
	}
	fieldsOf := func(s *scalars) []any { return []any{&s.signed, &s.unsigned, &s.float, &s.yes, &s.no} }
	saved := scalars{signed: -2, unsigned: 1 << 63, float: 0.1, yes: true}
	data := EncodeWords(fieldsOf(&saved))
	var want []byte
	for _, word := range []uint64{math.MaxUint64 - 1, 1 << 63, math.Float64bits(float64(saved.float)), 1, 0} {
		want = binary.LittleEndian.AppendUint64(want, word)
	}
	if !bytes.Equal(data, want) {
		t.Errorf("the words are %x, want %x", data, want)
	}

	r := mustOpen(t, fileOf(t, []Section{{Name: "index", Version: 1, Data: data}}))
	loaded := scalars{no: true}
	r.Words("index", 1, fieldsOf(&loaded))
	if err := r.Finish(); err != nil || loaded != saved {
		t.Errorf("loaded %+v (%v), want %+v", loaded, err, saved)
	}
}

var errFull = errors.New("the disk is full")

// A fullDisk takes only so many more bytes.
type fullDisk struct{ room int }

func (d *fullDisk) Write(data []byte) (int, error) {
	n := min(len(data), d.room)
	d.room -= n
	if n < len(data) {
		return n, errFull
	}
	return n, nil
}

func TestWriteReportsAFailureAnywhere(t *testing.T) {
	sections := mixedSections()
	for _, room := range []int{0, 100, mebibyte, int(Size(sections)) - 1} {
		if err := Write(&fullDisk{room}, testKind, sections, nil); !errors.Is(err, errFull) {
			t.Errorf("with room for %d bytes, got %v", room, err)
		}
	}
}

func TestWriteCanBeCancelled(t *testing.T) {
	var progress parallel.Progress
	progress.Cancel.Store(1)
	var file bytes.Buffer
	err := Write(&file, testKind, mixedSections(), &progress)
	if err == nil || file.Len() > mebibyte {
		t.Errorf("wrote %d bytes, and returned %v", file.Len(), err)
	}
}
