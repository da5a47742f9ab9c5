package main

// #include "const.h"
import "C"

import "annpar/core"

//export annpar_create
func annpar_create(config *C.const_config, index *C.annpar_index, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		settings := configFromC(config)
		if err := settings.CheckExplicit(); err != nil {
			return 0, err
		}
		created, err := core.New(settings)
		if err != nil {
			return 0, err
		}
		*index = newHandle(created)
		return 0, nil
	})
}

//export annpar_close
func annpar_close(handle C.uint64_t) {
	guard(nil, func() (int, error) {
		object, found := handles.LoadAndDelete(uint64(handle))
		if found {
			object.(interface{ Close() }).Close()
		}
		return 0, nil
	})
}

//export annpar_get
func annpar_get(index C.annpar_index, ids *C.const_int64, rows, dim C.int64_t, vectors *C.float, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		return 0, ix.Get(view[int64](ids, rows), int(dim), view[float32](vectors, rows*dim))
	})
}

//export annpar_contains
func annpar_contains(index C.annpar_index, ids *C.const_int64, rows C.int64_t, found *C.uint8_t, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		return 0, ix.Contains(view[int64](ids, rows), view[bool](found, rows))
	})
}

//export annpar_ids
func annpar_ids(index C.annpar_index, ids *C.int64_t, room C.int64_t, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) { return ix.IDs(view[int64](ids, room)) })
}

//export annpar_get_stats
func annpar_get_stats(index C.annpar_index, stats *C.annpar_stats, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		s, err := ix.Stats()
		writeStats(stats, &s)
		return 0, err
	})
}

//export annpar_check
func annpar_check(index C.annpar_index, message *C.char) C.int64_t {
	defer passSignals(nil)()
	return with(index, message, func(ix *core.Index) (int, error) { return 0, ix.Check() })
}
