package main

// #include "const.h"
import "C"

import (
	"math"
	"time"

	"annpar/core"
	"annpar/core/store"
)

//export annpar_filter_create
func annpar_filter_create(ids *C.const_int64, rows, exclude C.int64_t, filter *C.annpar_filter, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		created, err := core.NewFilter(view[int64](ids, rows), exclude != 0)
		return give(filter, created, err)
	})
}

func searchOptions(options *C.const_search_options, filter C.annpar_filter, progress *C.annpar_progress) (core.SearchOptions, error) {
	o := core.SearchOptions{
		K: int(options.k), Threads: int(options.threads), Recall: float64(options.recall), Ef: int(options.ef), Probes: int(options.probes),
		Exact: options.exact != 0, Merging: options.paper_iqan != 0, Unrounded: options.unrounded != 0,
		FirstRow: int(options.first_row), Progress: progressOf(progress),
	}
	if seconds := float64(options.timeout); seconds < 0 {
		o.Timeout = -1
	} else if seconds < time.Duration(math.MaxInt64).Seconds()/2 {
		o.Timeout = time.Duration(math.Ceil(seconds * 1e9))
	}
	if filter != 0 {
		var found bool
		if o.Filter, found = lookUp[store.Filter](filter); !found {
			return o, store.ErrFilterClosed
		}
	}
	return o, nil
}

//export annpar_search
func annpar_search(index C.annpar_index, query *C.const_float, dim C.int64_t, options *C.const_search_options, filter C.annpar_filter, ids *C.int64_t, distances *C.float, message *C.char) C.int64_t {
	return search(index, query, 1, dim, options, filter, ids, distances, nil, message)
}

//export annpar_search_batch
func annpar_search_batch(index C.annpar_index, queries *C.const_float, rows, dim C.int64_t, options *C.const_search_options, filter C.annpar_filter, ids *C.int64_t, distances *C.float, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return search(index, queries, rows, dim, options, filter, ids, distances, progress, message)
}

func search(index C.annpar_index, queries *C.const_float, rows, dim C.int64_t, options *C.const_search_options, filter C.annpar_filter, ids *C.int64_t, distances *C.float, progress *C.annpar_progress, message *C.char) C.int64_t {
	return with(index, message, func(ix *core.Index) (int, error) {
		o, err := searchOptions(options, filter, progress)
		if err != nil {
			return 0, err
		}
		places := rows * max(options.k, 0)
		return ix.Search(view[float32](queries, rows*dim), int(dim), o, core.Results{IDs: view[int64](ids, places), Distances: view[float32](distances, places)})
	})
}

//export annpar_within
func annpar_within(index C.annpar_index, queries *C.const_float, rows, dim C.int64_t, radius C.double, options *C.const_search_options, filter C.annpar_filter, matches *C.annpar_matches, progress *C.annpar_progress, message *C.char) C.int64_t {
	defer passSignals(progress)()
	return with(index, message, func(ix *core.Index) (int, error) {
		o, err := searchOptions(options, filter, progress)
		if err != nil {
			return 0, err
		}
		found, err := ix.Within(view[float32](queries, rows*dim), int(dim), float64(radius), o)
		if _, err := give(matches, found, err); err != nil {
			return 0, err
		}
		return found.Total(), nil
	})
}

//export annpar_matches_copy
func annpar_matches_copy(matches C.annpar_matches, ids *C.int64_t, distances *C.float, counts *C.int64_t, message *C.char) C.int64_t {
	return with(matches, message, func(m *core.Matches) (int, error) {
		total := C.int64_t(m.Total())
		return 0, m.Copy(core.Results{IDs: view[int64](ids, total), Distances: view[float32](distances, total)}, view[int64](counts, C.int64_t(m.Rows())))
	})
}
