//go:build linux && !race

// Only Linux tells the path of a descriptor, and under the race detector files are copied and not mapped.

package indexfile

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"annpar/core/arena"
)

// A mappedFile has one section, which has been loaded through a mapping.
type mappedFile struct {
	*Mapping
	name    string
	content []byte
	data    arena.Array[byte]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newMappedFile saves a section of a size, and maps it by the file's descriptor.
func newMappedFile(t *testing.T, size int) *mappedFile {
	t.Helper()
	f := &mappedFile{name: filepath.Join(t.TempDir(), "index"), content: randomBytes(1, size)}
	file, err := os.Create(f.name)
	must(t, err)
	must(t, WriteDurably(file, func(w io.Writer) error {
		return Write(w, testKind, []Section{{Name: "vectors", Version: 1, Data: f.content}}, nil)
	}))
	must(t, Borrow(int(file.Fd()), func(borrowed *os.File) error {
		source, err := FileSource(borrowed, true)
		must(t, err)
		f.Mapping = source.Mapping
		r, err := openSource(source)
		must(t, err)
		Array(r, "vectors", 1, size, &f.data)
		return r.Finish()
	}))
	must(t, file.Close()) // This fails if Borrow has closed the descriptor.
	t.Cleanup(f.Close)
	t.Cleanup(f.data.Release)
	return f
}

// touch gives the file another modification time, however coarse the clock is, and makes a stat due.
func (f *mappedFile) touch(t *testing.T) {
	t.Helper()
	info, err := os.Stat(f.name)
	must(t, err)
	must(t, os.Chtimes(f.name, time.Time{}, info.ModTime().Add(time.Hour)))
	f.nextStat.Store(0)
}

// damage changes the last byte of the section in place.
func (f *mappedFile) damage(t *testing.T) {
	t.Helper()
	const sectionStart = 128
	last := len(f.content) - 1
	file, err := os.OpenFile(f.name, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{^f.content[last]}, int64(sectionStart+last))
	must(t, err)
	f.touch(t)
}

// read compares the section with what was saved, as work under the guard.
func (f *mappedFile) read(t *testing.T) error {
	return f.Guard(func() error {
		if !bytes.Equal(f.data.Items, f.content) {
			t.Error("work has read other bytes than were saved")
		}
		return nil
	})
}

func TestChangesToAMappedSectionStayInMemory(t *testing.T) {
	f := newMappedFile(t, mebibyte+1)
	must(t, f.read(t))
	clear(f.data.Items)
	file, err := os.ReadFile(f.name)
	must(t, err)
	must(t, load(t, file, []Section{{Name: "vectors", Version: 1, Data: f.content}}))
}

func TestWriteInPlaceIsSeenFromThenOn(t *testing.T) {
	f := newMappedFile(t, mebibyte+1)
	f.damage(t)
	expectCorrupt(t, f.read(t), "changed in place")
	must(t, os.Remove(f.name))
	f.data.Release()
	expectCorrupt(t, f.read(t), "changed in place")
}

func TestTruncationDuringWorkIsAnErrorAndNoCrash(t *testing.T) {
	f := newMappedFile(t, mebibyte+1)
	err := f.Guard(func() error {
		must(t, os.Truncate(f.name, 0))
		t.Errorf("read the byte %d from an empty file", f.data.Items[mebibyte])
		return nil
	})
	expectCorrupt(t, err, "changed in place")
}

func TestCanaryShowsACopyOverTheFile(t *testing.T) {
	f := newMappedFile(t, mebibyte+1)
	file, err := os.ReadFile(f.name)
	must(t, err)
	must(t, os.WriteFile(f.name, file, 0o600))
	must(t, os.Remove(f.name)) // No stat can tell now.
	expectCorrupt(t, f.Check(), "changed in place")
}

func TestTouchingOrReplacingTheFileIsHarmless(t *testing.T) {
	f := newMappedFile(t, mebibyte+1)
	f.touch(t)
	must(t, f.read(t))

	must(t, os.WriteFile(f.name+".new", []byte("another index"), 0o600))
	must(t, os.Rename(f.name+".new", f.name))
	f.touch(t)
	must(t, f.read(t))
}

func TestFileIsWatchedOnlyWhileItIsMapped(t *testing.T) {
	small := newMappedFile(t, minMappedBytes-alignment)
	small.damage(t)
	must(t, small.read(t))

	moved := newMappedFile(t, minMappedBytes)
	must(t, moved.data.Detach())
	moved.damage(t)
	must(t, moved.read(t))
}

func TestNilMappingOnlyRunsTheWork(t *testing.T) {
	var m *Mapping
	defer m.Close()
	must(t, m.Adopt().Check())
	if err := m.Guard(func() error { return errFull }); err != errFull {
		t.Errorf("got %v, want the work's own error", err)
	}
}
