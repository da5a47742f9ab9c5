//go:build !race

package arena

import (
	"math/bits"
	"os"
	"sync"
)

// The kernel allows a process about 65,000 mappings. It merges plain ones that touch, but
// unmapping one splits its neighbours again. So a small block that is freed gives back
// its pages, and keeps its addresses for the next block of that size.

const maxSmallBytes = hugePage

var spareBlocks struct {
	sync.Mutex // guards bySize
	bySize     map[int][][]byte
}

// takeSmallBlock returns at least size bytes, all zero.
func takeSmallBlock(size int) ([]byte, error) {
	powerOfTwo := 1 << bits.Len(uint(size-1))
	size = max(powerOfTwo, os.Getpagesize())
	block := takeSpareBlock(size)
	if block != nil {
		return block, nil
	}
	return mapWithHeadroom(size)
}

func takeSpareBlock(size int) []byte {
	spareBlocks.Lock()
	defer spareBlocks.Unlock()
	blocks := spareBlocks.bySize[size]
	if len(blocks) == 0 {
		return nil
	}
	spareBlocks.bySize[size] = blocks[:len(blocks)-1]
	return blocks[len(blocks)-1]
}

func freeSmallBlock(block []byte) {
	readsAsZeros := dropPages(block)
	if !readsAsZeros {
		unmap(block)
		return
	}
	spareBlocks.Lock()
	defer spareBlocks.Unlock()
	if spareBlocks.bySize == nil {
		spareBlocks.bySize = map[int][][]byte{}
	}
	spareBlocks.bySize[len(block)] = append(spareBlocks.bySize[len(block)], block)
}

// unmapSpareBlocks makes room in the address space, and reports whether there were any.
func unmapSpareBlocks() (found bool) {
	spareBlocks.Lock()
	defer spareBlocks.Unlock()
	for _, blocks := range spareBlocks.bySize {
		for _, block := range blocks {
			unmap(block)
			found = true
		}
	}
	spareBlocks.bySize = nil
	return found
}
