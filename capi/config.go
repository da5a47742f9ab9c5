package main

// #include "const.h"
import "C"

import (
	"annpar/core"
	"annpar/core/ivfindex"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// This file translates an index's settings from C, and its settings and statistics back.

func configFromC(c *C.const_config) core.Config {
	config := core.Config{
		Dim:            int(c.dim),
		Metric:         store.Metric(c.metric),
		Seed:           uint64(c.seed),
		Degree:         int(c.degree),
		EfConstruction: int(c.ef_construction),
		NSG:            c.is_nsg != 0,
		Codes:          new(core.Coding(c.codes)),
		Element:        simd.Element(c.dtype),
		OpenGPU:        openGPU,
	}
	if c.is_ivf != 0 {
		config.IVF = &core.IVFConfig{
			Lists:     int(c.ivf.lists),
			Product:   c.ivf.product_codes != 0,
			BlockSize: int(c.ivf.block_size),
			Device:    core.Device(c.ivf.device),
			PoolBytes: int64(c.ivf.pool_bytes),
			Streams:   int(c.ivf.streams),
		}
	}
	return config
}

func configToC(c *core.Config) C.annpar_config {
	config := C.annpar_config{
		dim:             C.int64_t(c.Dim),
		metric:          C.int64_t(c.Metric),
		seed:            C.uint64_t(c.Seed),
		degree:          C.int64_t(c.Degree),
		ef_construction: C.int64_t(c.EfConstruction),
		is_nsg:          boolToC(c.NSG),
		dtype:           C.int64_t(c.Element),
	}
	if c.Codes != nil {
		config.codes = C.int64_t(*c.Codes)
	}
	if c.IVF != nil {
		config.is_ivf = 1
		config.ivf = C.annpar_ivf_config{
			lists:         C.int64_t(c.IVF.Lists),
			product_codes: boolToC(c.IVF.Product),
			block_size:    C.int64_t(c.IVF.BlockSize),
			device:        C.int64_t(c.IVF.Device),
			pool_bytes:    C.int64_t(c.IVF.PoolBytes),
			streams:       C.int64_t(c.IVF.Streams),
		}
	}
	return config
}

func writeStats(out *C.annpar_stats, s *core.Stats) {
	*out = C.annpar_stats{
		config:              configToC(&s.Config),
		count:               C.int64_t(s.Count),
		removed:             C.int64_t(s.Removed),
		levels:              C.int64_t(s.Graph.Levels),
		ef:                  C.int64_t(s.Graph.Ef),
		cpus:                C.int64_t(parallel.CPUs),
		vector_bytes:        C.int64_t(s.VectorBytes),
		code_bytes:          C.int64_t(s.CodeBytes),
		link_bytes:          C.int64_t(s.Graph.LinkBytes),
		id_bytes:            C.int64_t(s.IDBytes),
		codes:               C.int64_t(s.Graph.Reads),
		upkeep_lacks_memory: boolToC(s.UpkeepLacksMemory),
	}
	if s.IVF != nil {
		writeListStats(out, &s.Lists)
	}
	level, _ := simd.Level()
	writeString(&out.simd[0], len(out.simd), level)
	writeString(&out.upkeep[0], len(out.upkeep), s.Upkeep)
}

func writeListStats(out *C.annpar_stats, s *ivfindex.Stats) {
	out.ivf.lists = C.int64_t(s.Lists)
	out.ivf.block_size = C.int64_t(s.BlockSize)
	out.ivf.probes = C.int64_t(s.Probes)
	out.ivf.trainings = C.int64_t(s.Trainings)
	out.ivf.rearrangements = C.int64_t(s.Rearrangements)
	out.ivf.slowest_rearrangement = C.double(s.SlowestRearrangement.Seconds())
	out.ivf.list_bytes = C.int64_t(s.Bytes)
	out.ivf.pool_used = C.int64_t(s.Used)
	out.ivf.pool_bytes = C.int64_t(s.Capacity)
	out.ivf.pool_alarm = boolToC(s.Alarming())
}

func boolToC(truth bool) C.int64_t {
	if truth {
		return 1
	}
	return 0
}
