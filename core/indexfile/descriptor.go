package indexfile

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Borrow calls use with a file of its own for a descriptor that stays the caller's.
func Borrow(descriptor int, use func(*os.File) error) error {
	duplicate, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(duplicate), "index")
	defer file.Close()
	return use(file)
}

// FileSource reads a file, or maps it. The caller closes the source's Mapping.
func FileSource(file *os.File, mapped bool) (Source, error) {
	info, err := file.Stat()
	if err != nil {
		return Source{}, err
	}
	source := Source{ReaderAt: file, Size: info.Size()}
	if mapped {
		source.descriptor = int(file.Fd())
		source.Mapping, err = newMapping(file)
	}
	return source, err
}

// syncBytes bounds what one sync has to wait for, since that wait cannot be cancelled.
const syncBytes = 16 << 20

// A syncingWriter syncs its file after every syncBytes.
type syncingWriter struct {
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	w.unsynced += n
	if err != nil || w.unsynced < syncBytes {
		return n, err
	}
	w.unsynced = 0
	return n, w.file.Sync()
}

// WriteDurably calls write, and returns once what that wrote is on the disk.
func WriteDurably(file *os.File, write func(io.Writer) error) error {
	if err := write(&syncingWriter{file: file}); err != nil {
		return err
	}
	return file.Sync()
}
