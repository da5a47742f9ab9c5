package main

// #include "const.h"
import "C"

import (
	"unsafe"

	"annpar/core"
)

// Go cannot run in a forked child. So the child loads a second copy of the library, which adopts
// each index by the address that it had in the parent. fork.c calls the first two functions around a fork.

//export annparBeforeFork
func annparBeforeFork() { core.BeforeFork() }

//export annparAfterFork
func annparAfterFork() { core.AfterFork() }

//export annpar_address
func annpar_address(index C.annpar_index, address *C.uintptr_t, message *C.char) C.int64_t {
	ix, found := lookUp[core.Index](index)
	if !found {
		return fail(core.ErrClosed, message)
	}
	*address = C.uintptr_t(ix.Address())
	return C.ANNPAR_OK
}

//export annpar_adopt
func annpar_adopt(address C.const_pointer, index *C.annpar_index, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		adopted, err := core.Adopt(unsafe.Pointer(address))
		if err != nil {
			return 0, err
		}
		*index = newHandle(adopted)
		return 0, nil
	})
}
