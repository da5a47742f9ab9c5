package main

// #include "const.h"
import "C"

import (
	"unsafe"

	"annpar/core"
	"annpar/core/ivfindex"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

//export annpar_create
func annpar_create(config *C.const_config, index *C.annpar_index, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		settings := core.Config{
			Dim: int(config.dim), Metric: store.Metric(config.metric), Seed: uint64(config.seed),
			Degree: int(config.degree), EfConstruction: int(config.ef_construction),
			NSG: config.is_nsg != 0, Codes: new(core.Coding(config.codes)), Element: simd.Element(config.dtype),
			OpenGPU: openGPU,
		}
		if c := config.ivf; config.is_ivf != 0 {
			settings.IVF = &core.IVFConfig{
				Lists: int(c.lists), Product: c.product_codes != 0, BlockSize: int(c.block_size),
				Device: core.Device(c.device), PoolBytes: int64(c.pool_bytes), Streams: int(c.streams),
			}
		}
		if err := settings.CheckExplicit(); err != nil {
			return 0, err
		}
		created, err := core.New(settings)
		return give(index, created, err)
	})
}

//export annpar_close
func annpar_close(handle C.uint64_t) {
	guard(nil, func() (int, error) {
		if object, found := handles.LoadAndDelete(uint64(handle)); found {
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

func number(truth bool) int {
	if truth {
		return 1
	}
	return 0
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
		*stats = C.annpar_stats{
			config: C.annpar_config{
				dim: C.int64_t(s.Dim), metric: C.int64_t(s.Metric), degree: C.int64_t(s.Degree),
				ef_construction: C.int64_t(s.EfConstruction), seed: C.uint64_t(s.Seed),
				is_nsg: C.int64_t(number(s.NSG)), dtype: C.int64_t(s.Element),
			},
			count: C.int64_t(s.Count), removed: C.int64_t(s.Removed), levels: C.int64_t(s.Graph.Levels), ef: C.int64_t(s.Graph.Ef),
			cpus: C.int64_t(parallel.CPUs), vector_bytes: C.int64_t(s.VectorBytes), code_bytes: C.int64_t(s.CodeBytes),
			link_bytes: C.int64_t(s.Graph.LinkBytes), id_bytes: C.int64_t(s.IDBytes), codes: C.int64_t(s.Graph.Reads),
			upkeep_lacks_memory: C.int64_t(number(s.UpkeepLacksMemory)),
		}
		if s.Codes != nil {
			stats.config.codes = C.int64_t(*s.Codes)
		}
		if s.IVF != nil {
			describeLists(stats, s.IVF, &s.Lists)
		}
		writeString(view[byte](&stats.upkeep[0], C.int64_t(len(stats.upkeep))), s.Upkeep)
		level, _ := simd.Level()
		writeString(view[byte](&stats.simd[0], C.int64_t(len(stats.simd))), level)
		return 0, err
	})
}

func describeLists(stats *C.annpar_stats, c *core.IVFConfig, s *ivfindex.Stats) {
	stats.config.is_ivf, stats.config.ivf = 1, C.annpar_ivf_config{
		lists: C.int64_t(c.Lists), product_codes: C.int64_t(number(c.Product)), block_size: C.int64_t(c.BlockSize),
		device: C.int64_t(c.Device), pool_bytes: C.int64_t(c.PoolBytes), streams: C.int64_t(c.Streams),
	}
	out := &stats.ivf
	out.lists, out.block_size, out.probes = C.int64_t(s.Lists), C.int64_t(s.BlockSize), C.int64_t(s.Probes)
	out.trainings, out.rearrangements = C.int64_t(s.Trainings), C.int64_t(s.Rearrangements)
	out.list_bytes, out.pool_used, out.pool_bytes = C.int64_t(s.Bytes), C.int64_t(s.Used), C.int64_t(s.Capacity)
	out.pool_alarm, out.slowest_rearrangement = C.int64_t(number(s.Alarming())), C.double(s.SlowestRearrangement.Seconds())
}

//export annpar_check
func annpar_check(index C.annpar_index, message *C.char) C.int64_t {
	defer passSignals(nil)()
	return with(index, message, func(ix *core.Index) (int, error) { return 0, ix.Check() })
}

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
		return give(index, adopted, err)
	})
}
