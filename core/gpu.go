package core

import (
	"fmt"
	"slices"
	"sync"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// OpenGPU opens the GPU with a number, as package cuda does. Its pool grows up to poolBytes, or to most of the free memory if that is 0.
type OpenGPU func(number, streams int, poolBytes int64) (lists.Device, error)

// openDevice opens the device of an IVF index, once it has passed its self-check.
func openDevice(c IVFConfig, openGPU OpenGPU) (lists.Device, error) {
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

// soundGPUs holds the devices that have passed their check in this process.
var soundGPUs sync.Map

// checkGPU compares a tiny index on a GPU with one on the CPU, so that a driver which runs the kernels wrongly is refused.
func checkGPU(device Device, openGPU OpenGPU) error {
	if _, hasPassed := soundGPUs.Load(device); hasPassed {
		return nil
	}
	for _, product := range []bool{false, true} {
		config := IVFConfig{Lists: 3, Product: product, PoolBytes: 1 << 20, Streams: 1}
		wanted, err := exercise(config, lists.Host{})
		if err != nil {
			return err
		}
		config.Device = device
		opened, err := openGPU(int(device)-1, config.Streams, config.PoolBytes)
		if err != nil {
			return err
		}
		found, err := exercise(config, opened)
		agrees := slices.Equal(found.IDs, wanted.IDs) && slices.Equal(found.Distances, wanted.Distances)
		if err == nil && !agrees {
			err = fault.New(ErrDevice, "it gave other neighbours than the CPU does")
		}
		if err != nil {
			return fmt.Errorf("cuda:%d failed its self-check: %w", device-1, err)
		}
	}
	soundGPUs.Store(device, nil)
	return nil
}

// exercise trains, inserts, removes, rearranges and searches, and closes the device.
func exercise(config IVFConfig, device lists.Device) (Results, error) {
	const (
		dim                       = 70 // A code then has two pieces.
		loaded, inserted, removed = 150, 30, 70
		queries, k                = 36, 5 // They fill more than half of a tile.
	)
	values := make([]float32, (loaded+inserted+queries)*dim)
	for i := range values {
		values[i] = float32(store.Mix(uint64(i)) % 100)
	}
	ix := newIVFIndex(config, device)
	defer ix.Close()

	ids := make([]int64, loaded)
	if err := ix.Add(values[:loaded*dim], Batch{Rows: loaded, Dim: dim}, ids, WriteOptions{}); err != nil {
		return Results{}, err
	}
	if err := ix.Add(values[loaded*dim:][:inserted*dim], Batch{Rows: inserted, Dim: dim}, nil, WriteOptions{}); err != nil {
		return Results{}, err
	}
	if _, err := ix.Remove(ids[:removed], WriteOptions{}); err != nil {
		return Results{}, err
	}

	// A batch and a single search have kernels of their own.
	options, asked := SearchOptions{K: k, Probes: 2, Threads: 1}, values[(loaded+inserted)*dim:]
	results := Results{IDs: make([]int64, queries*k), Distances: make([]float32, queries*k)}
	if _, err := ix.Search(asked[dim:], dim, options, Results{IDs: results.IDs[k:], Distances: results.Distances[k:]}); err != nil {
		return Results{}, err
	}
	_, err := ix.Search(asked[:dim], dim, options, results)
	return results, err
}
