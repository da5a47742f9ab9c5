package core

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// soundGPUs holds the devices that have passed their check in this process.
var soundGPUs sync.Map

// checkGPU compares a tiny index on a GPU with one on the CPU, so that a driver which runs the kernels wrongly is refused.
func checkGPU(device Device, openGPU OpenGPU) error {
	if _, passed := soundGPUs.Load(device); passed {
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
		if err == nil && !(slices.Equal(found.IDs, wanted.IDs) && slices.Equal(found.Distances, wanted.Distances)) {
			err = fault.New(ErrDevice, "it gave other neighbours than the CPU does")
		}
		if err != nil {
			return fmt.Errorf("cuda:%d failed its self-check: %w", device-1, err)
		}
	}
	soundGPUs.Store(device, nil)
	return nil
}

// exercise trains, inserts, removes, rearranges and searches.
func exercise(config IVFConfig, device lists.Device) (Results, error) {
	// A code has two pieces, and the queries fill more than half of a tile.
	const dim, loaded, inserted, removed, queries, k = 70, 150, 30, 70, 36, 5
	values := make([]float32, (loaded+inserted+queries)*dim)
	for i := range values {
		values[i] = float32(store.Mix(uint64(i)) % 100)
	}
	ix := newIndex(&state{isIVF: true, ivf: config}, device)
	defer ix.Close()
	ids, results := make([]int64, loaded), Results{make([]int64, queries*k), make([]float32, queries*k)}
	err := cmp.Or(
		ix.Add(values[:loaded*dim], Batch{Rows: loaded, Dim: dim}, ids, WriteOptions{}),
		ix.Add(values[loaded*dim:][:inserted*dim], Batch{Rows: inserted, Dim: dim}, make([]int64, inserted), WriteOptions{}),
	)
	if err == nil {
		_, err = ix.Remove(ids[:removed], WriteOptions{})
	}
	// A batch and a single search have kernels of their own.
	options, asked := SearchOptions{K: k, Probes: 2, Threads: 1}, values[(loaded+inserted)*dim:]
	if err == nil {
		_, err = ix.Search(asked[dim:], dim, options, Results{results.IDs[k:], results.Distances[k:]})
	}
	if err == nil {
		_, err = ix.Search(asked[:dim], dim, options, results)
	}
	return results, err
}
