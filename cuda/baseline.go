//go:build baseline

package cuda

// #include "driver.h"
import "C"

import "annpar/core/ivfindex/lists"

// This is for bench.mixed alone. It runs the same kernels as indexes did before RTAMS-GANNS:
// searches and inserts queue on one stream, and a list that is full is reallocated.

// OpenBaseline is Open for that index.
func OpenBaseline(number, streams int, poolBytes int64) (lists.Device, error) {
	d, err := Open(number, streams, poolBytes)
	if err != nil {
		return nil, err
	}
	return &baselineDevice{device: d.(*device)}, nil
}

type baselineDevice struct {
	*device
	own []C.cu_stream // the queue that each stream was made with
}

// Lists are allocated anywhere, but are still addressed in units. Unit 0 lies so far below the streams' memory.
const originOffset = lists.MaxUnits / 2 * lists.UnitBytes

func (d *baselineDevice) Hold(m *lists.Model) (lists.Backend, error) {
	held, err := d.device.Hold(m)
	if err != nil {
		return nil, err
	}
	for _, s := range d.streams[len(d.own):] {
		d.own = append(d.own, s.queue)
		s.queue = d.insertStream().queue
	}
	b := held.(*backend)
	b.onDevice.pool = d.memory.scratch - originOffset
	return baselineBackend{b}, nil
}

func (d *baselineDevice) Close() {
	for i, queue := range d.own {
		d.streams[i].queue = queue
	}
	d.device.Close()
}

type baselineBackend struct{ *backend }

func (baselineBackend) GrowsByCopying() {}

func (b baselineBackend) Take(units int, _ bool) (lists.Extent, error) {
	memory, err := allocateOnDevice(b.context, units*lists.UnitBytes)
	if err != nil {
		return lists.Extent{}, err
	}
	start := (address(memory) - b.onDevice.pool) / lists.UnitBytes
	if start >= address(lists.MaxUnits-units) {
		C.go_cuMemFree(b.context, memory)
		return lists.Extent{}, deviceError("the baseline cannot address a list so far from its other memory")
	}
	return lists.Extent{Start: uint32(start), Units: uint32(units)}, nil
}

func (b baselineBackend) Give(e lists.Extent) {
	C.go_cuMemFree(b.context, C.cu_address(b.onDevice.pool+address(e.Start)*lists.UnitBytes))
}
