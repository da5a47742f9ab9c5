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
		if err != nil {
			return 0, err
		}
		*filter = newHandle(created)
		return 0, nil
	})
}

func searchOptions(options *C.const_search_options, filter C.annpar_filter, progress *C.annpar_progress) (core.SearchOptions, error) {
	o := core.SearchOptions{
		K:         int(options.k),
		Threads:   int(options.threads),
		Recall:    float64(options.recall),
		Ef:        int(options.ef),
		Probes:    int(options.probes),
		Exact:     options.exact != 0,
		Merging:   options.paper_iqan != 0,
		Unrounded: options.unrounded != 0,
		FirstRow:  int(options.first_row),
		Timeout:   timeoutOf(float64(options.timeout)),
		Progress:  progressOf(progress),
	}
	if filter == 0 {
		return o, nil
	}
	open, found := lookUp[store.Filter](filter)
	if !found {
		return o, store.ErrFilterClosed
	}
	o.Filter = open
	return o, nil
}

// timeoutOf is how long to wait for a stream. A time too long for a Duration is for ever, as 0 is.
func timeoutOf(seconds float64) time.Duration {
	const noWait, forEver = -1, 0
	longest := time.Duration(math.MaxInt64).Seconds() / 2
	switch {
	case seconds < 0:
		return noWait
	case seconds < longest:
		return time.Duration(math.Ceil(seconds * float64(time.Second)))
	}
	return forEver
}

// resultsIn is the caller's arrays, of so many places each.
func resultsIn(ids *C.int64_t, distances *C.float, places C.int64_t) core.Results {
	return core.Results{IDs: view[int64](ids, places), Distances: view[float32](distances, places)}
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
		results := resultsIn(ids, distances, rows*max(options.k, 0))
		return ix.Search(view[float32](queries, rows*dim), int(dim), o, results)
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
		if err != nil {
			return 0, err
		}
		*matches = newHandle(found)
		return found.Total(), nil
	})
}

//export annpar_matches_copy
func annpar_matches_copy(matches C.annpar_matches, ids *C.int64_t, distances *C.float, counts *C.int64_t, message *C.char) C.int64_t {
	return with(matches, message, func(m *core.Matches) (int, error) {
		results := resultsIn(ids, distances, C.int64_t(m.Total()))
		return 0, m.Copy(results, view[int64](counts, C.int64_t(m.Rows())))
	})
}
