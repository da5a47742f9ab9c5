package main

/*
#include "annpar.h"

// cgo cannot write const. Through these, the C compiler checks each export against the header.
typedef const float const_float;
typedef const int64_t const_int64;
typedef const annpar_config const_config;
typedef const annpar_search_options const_search_options;
*/
import "C"

import (
	"annpar/core"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

//export annpar_create
func annpar_create(config *C.const_config, index *C.annpar_index, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		created, err := core.New(core.Config{
			Dim: int(config.dim), Metric: store.Metric(config.metric), Degree: int(config.degree),
			EfConstruction: int(config.ef_construction), Codes: config.use_codes != 0, Seed: uint64(config.seed),
		})
		if err == nil {
			*index = newHandle(created)
		}
		return 0, err
	})
}

//export annpar_close
func annpar_close(index C.annpar_index) { finish(index, (*core.Index).Close) }

//export annpar_add_begin
func annpar_add_begin(index C.annpar_index, rows, dim C.int64_t, ids *C.const_int64, assigned *C.int64_t, add *C.annpar_add, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		addition, err := ix.BeginAdd(int(rows), int(dim), view[int64](ids, rows), view[int64](assigned, rows))
		if err == nil {
			*add = newHandle(addition)
		}
		return 0, err
	})
}

//export annpar_add_append
func annpar_add_append(add C.annpar_add, vectors *C.const_float, values C.int64_t, message *C.char) C.int64_t {
	return with(add, message, func(a *core.Addition) (int, error) {
		return 0, a.Append(view[float32](vectors, values))
	})
}

//export annpar_add_commit
func annpar_add_commit(add C.annpar_add, threads C.int64_t, progress *C.annpar_progress, message *C.char) C.int64_t {
	return with(add, message, func(a *core.Addition) (int, error) {
		return 0, a.Commit(int(threads), progressOf(progress))
	})
}

//export annpar_add_end
func annpar_add_end(add C.annpar_add) { finish(add, (*core.Addition).End) }

//export annpar_search
func annpar_search(index C.annpar_index, query *C.const_float, dim, k, ef, threads C.int64_t, ids *C.int64_t, distances *C.float, message *C.char) C.int64_t {
	options := C.const_search_options{k: k, ef: ef, threads: threads}
	return annpar_search_batch(index, query, 1, dim, &options, ids, distances, nil, message)
}

//export annpar_search_batch
func annpar_search_batch(index C.annpar_index, queries *C.const_float, rows, dim C.int64_t, options *C.const_search_options, ids *C.int64_t, distances *C.float, progress *C.annpar_progress, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		places := rows * max(options.k, 0)
		return ix.Search(view[float32](queries, rows*dim), int(dim), core.SearchOptions{
			K: int(options.k), Ef: int(options.ef), Threads: int(options.threads), Exact: options.exact != 0,
			FirstRow: int(options.first_row), Progress: progressOf(progress),
		}, core.Results{IDs: view[int64](ids, places), Distances: view[float32](distances, places)})
	})
}

//export annpar_get
func annpar_get(index C.annpar_index, ids *C.const_int64, rows, dim C.int64_t, vectors *C.float, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		return 0, ix.Get(view[int64](ids, rows), int(dim), view[float32](vectors, rows*dim))
	})
}

//export annpar_contains
func annpar_contains(index C.annpar_index, id C.int64_t, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		if found, err := ix.Contains(int64(id)); !found {
			return 0, err
		}
		return 1, nil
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
		*stats = C.annpar_stats{
			count: C.int64_t(s.Count), dim: C.int64_t(s.Dim), levels: C.int64_t(s.Levels), cpus: C.int64_t(team.CPUs),
			vector_bytes: C.int64_t(s.VectorBytes), code_bytes: C.int64_t(s.CodeBytes),
			link_bytes: C.int64_t(s.LinkBytes), id_bytes: C.int64_t(s.IDBytes),
		}
		level, _ := simd.Level()
		writeString(view[byte](&stats.simd[0], C.int64_t(len(stats.simd))), level)
		return 0, err
	})
}
