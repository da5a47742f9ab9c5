package core

import (
	"cmp"
	"math"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
	"annpar/core/simd"
)

// Limits on an IVF index.
const (
	MaxBlockSize = 1 << 16
	MaxStreams   = 128
	MinPoolBytes = 1 << 16
)

// A Device is the CPU, or one more than the number of a GPU.
type Device int

// CPU is the default device.
const CPU Device = 0

// IVFConfig holds the settings of an IVF index. The zero value of each but Streams is its default.
type IVFConfig struct {
	Lists     int
	Product   bool // whether the lists hold 4-bit product codes
	BlockSize int  // how many entries a list grows by
	Device    Device
	PoolBytes int64 // on the CPU, a limit
	Streams   int   // how many searches a GPU runs at once
}

func (c IVFConfig) check() error {
	if c.BlockSize%simd.GroupRows != 0 {
		return Invalid("block_size is %d; expected a multiple of %d", c.BlockSize, simd.GroupRows)
	}
	return cmp.Or(
		checkRange("lists", cmp.Or(c.Lists, 1), 1, lists.MaxLists),
		checkRange("block_size", cmp.Or(c.BlockSize, simd.GroupRows), simd.GroupRows, MaxBlockSize),
		checkRange("device", int(c.Device), 0, math.MaxInt32),
		checkRange("pool_bytes", int(cmp.Or(c.PoolBytes, MinPoolBytes)), MinPoolBytes, math.MaxInt64),
		checkRange("streams", c.Streams, 1, MaxStreams),
	)
}

// OpenGPU opens the GPU with a number. Its pool grows up to poolBytes, or to most of the free memory if that is 0.
type OpenGPU func(number, streams int, poolBytes int64) (lists.Device, error)

// open opens the device, once it has passed its self-check.
func (c IVFConfig) open(openGPU OpenGPU) (lists.Device, error) {
	if c.Device == CPU {
		return lists.Host{Limit: c.PoolBytes}, nil
	}
	if openGPU == nil {
		return nil, fault.New(ErrDevice, "this program was built without the CUDA back end")
	}
	device, err := openGPU(int(c.Device)-1, c.Streams, c.PoolBytes) // first, so that the context outlives the check
	if err != nil {
		return nil, err
	}
	if err := checkGPU(c.Device, openGPU); err != nil {
		device.Close()
		return nil, err
	}
	return device, nil
}

// IVFStats describes the lists of an IVF index.
type IVFStats struct {
	lists.Counts
	Lists, BlockSize int // in use; 0 before there is a model
	Probes           int // of a default search for 10 neighbours; 0 if that scans
	Bytes            int // outside the pool
}

func (c *call) listStats() IVFStats {
	stats := IVFStats{Counts: c.lists.Counts, Bytes: c.lists.Bytes()}
	if c.lists.Ready() {
		stats.Lists, stats.BlockSize = c.lists.Model.Lists, c.lists.BlockRows
	}
	if probes, probing := c.firstProbes(); probing {
		stats.Probes = probes
	}
	return stats
}
