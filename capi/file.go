package main

// #include "const.h"
import "C"

import (
	"bytes"
	"errors"
	"io"
	"os"

	"annpar/core"
	"annpar/core/indexfile"
)

//export annpar_set_blob
func annpar_set_blob(index C.annpar_index, blob *C.const_char, size C.int64_t, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		ix.SetBlob(view[byte](blob, size))
		return 0, nil
	})
}

//export annpar_get_blob
func annpar_get_blob(index C.annpar_index, buffer *C.char, room C.int64_t, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		blob := ix.Blob()
		if len(blob) <= int(room) {
			copy(view[byte](buffer, room), blob)
		}
		return len(blob), nil
	})
}

//export annpar_save
func annpar_save(index C.annpar_index, descriptor C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		return 0, indexfile.Borrow(int(descriptor), func(file *os.File) error {
			return indexfile.WriteDurably(file, func(destination io.Writer) error {
				_, err := ix.Save(destination, core.SaveOptions{Progress: progressOf(progress)})
				return err
			})
		})
	})
}

//export annpar_load
func annpar_load(descriptor, mapped, device, poolBytes C.int64_t, index *C.annpar_index, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return guard(message, func() (int, error) {
		return 0, indexfile.Borrow(int(descriptor), func(file *os.File) error {
			options := loadOptions(progress)
			options.PoolBytes = int64(poolBytes)
			if device != C.ANNPAR_AS_SAVED {
				options.Device = new(core.Device(device))
			}
			loaded, err := core.LoadFile(file, mapped != 0, options)
			if err != nil {
				return err
			}
			*index = newHandle(loaded)
			return nil
		})
	})
}

func loadOptions(progress *C.annpar_progress) core.LoadOptions {
	return core.LoadOptions{WriteOptions: writeOptions(0, progress), OpenGPU: openGPU}
}

//export annpar_save_bytes
func annpar_save_bytes(index C.annpar_index, buffer *C.char, room C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		options := core.SaveOptions{MaxBytes: new(int64(room)), Progress: progressOf(progress)}
		destination := bytes.NewBuffer(view[byte](buffer, room)[:0]) // MaxBytes keeps it from growing out of the caller's memory.
		size, err := ix.Save(destination, options)
		if errors.Is(err, core.ErrTooLarge) { // The caller sees that from the size.
			return int(size), nil
		}
		return int(size), err
	})
}

//export annpar_load_bytes
func annpar_load_bytes(buffer *C.const_char, size C.int64_t, index *C.annpar_index, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return guard(message, func() (int, error) {
		loaded, err := core.Load(bytes.NewReader(view[byte](buffer, size)), int64(size), loadOptions(progress))
		if err != nil {
			return 0, err
		}
		*index = newHandle(loaded)
		return 0, nil
	})
}
