package main

// #include "const.h"
import "C"

import (
	"annpar/core"
	"annpar/core/simd"
	"annpar/core/store"
)

func batchOf(rows, dim C.int64_t, ids *C.const_int64, replace C.int64_t) core.Batch {
	return core.Batch{Rows: int(rows), Dim: int(dim), IDs: view[int64](ids, rows), Replace: replace != 0}
}

//export annpar_add_rows
func annpar_add_rows(index C.annpar_index, vectors *C.const_float, rows, dim C.int64_t, ids *C.const_int64, replace C.int64_t, assigned *C.int64_t, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		batch := batchOf(rows, dim, ids, replace)
		return 0, ix.Add(view[float32](vectors, rows*dim), batch, view[int64](assigned, rows), writeOptions(threads, progress))
	})
}

//export annpar_add_begin
func annpar_add_begin(index C.annpar_index, rows, dim C.int64_t, ids *C.const_int64, replace C.int64_t, assigned *C.int64_t, add *C.annpar_add, message *C.char) C.int64_t {
	var begun C.annpar_add
	status := with(index, message, func(ix *core.Index) (int, error) {
		addition, err := ix.BeginAdd(batchOf(rows, dim, ids, replace), view[int64](assigned, rows))
		if err != nil {
			return 0, err
		}
		begun = newHandle(addition)
		return 0, nil
	})
	if status < 0 {
		annpar_close(begun) // A mapped file can be found changed after the add has begun.
		return status
	}
	*add = begun
	return status
}

//export annpar_add_append
func annpar_add_append(add C.annpar_add, vectors *C.const_float, values C.int64_t, message *C.char) C.int64_t {
	return with(add, message, func(a *core.Addition) (int, error) { return 0, a.Append(view[float32](vectors, values)) })
}

//export annpar_add_commit
func annpar_add_commit(add C.annpar_add, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(add, message, func(a *core.Addition) (int, error) { return 0, a.Commit(writeOptions(threads, progress)) })
}

//export annpar_add_train
func annpar_add_train(add C.annpar_add, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(add, message, func(a *core.Addition) (int, error) { return 0, a.Train(writeOptions(threads, progress)) })
}

//export annpar_check_vectors
func annpar_check_vectors(metric, dtype C.int64_t, vectors *C.const_float, rows, dim, firstRow C.int64_t, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		row, err := core.FirstRefused(store.Metric(metric), simd.Element(dtype), view[float32](vectors, rows*dim), int(dim))
		switch {
		case err == nil:
			return 0, nil
		case firstRow < 0:
			return 0, core.Invalid("vector %v", err)
		}
		return 0, core.Invalid("vectors row %d %v", int(firstRow)+row, err)
	})
}

//export annpar_remove
func annpar_remove(index C.annpar_index, ids *C.const_int64, rows, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		return ix.Remove(view[int64](ids, rows), writeOptions(threads, progress))
	})
}

//export annpar_tune
func annpar_tune(index C.annpar_index, queries *C.const_float, rows, dim, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		return 0, ix.Tune(view[float32](queries, rows*dim), int(dim), writeOptions(threads, progress))
	})
}

//export annpar_compact
func annpar_compact(index C.annpar_index, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) { return 0, ix.Compact(writeOptions(threads, progress)) })
}

//export annpar_keep_up
func annpar_keep_up(index C.annpar_index, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(nil)() // It is never brief, whatever its progress says.
	return with(index, message, func(ix *core.Index) (int, error) { return 0, ix.KeepUp(writeOptions(threads, progress)) })
}

//export annpar_halt_upkeep
func annpar_halt_upkeep() { core.HaltUpkeep() }
