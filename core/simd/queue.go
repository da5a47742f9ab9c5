package simd

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

const (
	// MergeMost is the most keys that one Merge takes in.
	MergeMost = 32
	// KeySlack is how many keys past the last these kernels may read and write.
	KeySlack = 8
)

// Key packs a score, a slot and a clear flag, from the highest bits down, so that keys compare as integers.
func Key(slot uint32, score float32) uint64 {
	raw := math.Float32bits(score)
	return uint64(raw^(uint32(int32(raw)>>31)|1<<31))<<32 | uint64(slot)<<1
}

// Admit writes the keys of the slots whose scores are not above limit to room, and returns them.
func Admit[K ~uint64](slots []uint32, scores []float32, limit float32, room []K) []K {
	n := len(slots)
	if n == 0 {
		return room[:0]
	}
	return room[:active.admit(&slots[0], &scores[:n][0], n, limit, firstKey(room, n))]
}

// firstKey checks that there is room for n keys.
func firstKey[K ~uint64](keys []K, n int) *uint64 {
	return (*uint64)(unsafe.Pointer(&keys[:n+KeySlack][0]))
}

func admitPortable(slots *uint32, scores *float32, count int, limit float32, keys *uint64) (kept int) {
	for i, score := range unsafe.Slice(scores, count) {
		*at(keys, kept) = Key(*at(slots, i), score)
		passes := 1
		if score > limit {
			passes = 0
		}
		kept += passes
	}
	return kept
}

// Merge puts 1 to MergeMost fresh keys in among the sorted ones, in the room after those, and returns the first place
// that changed. No two keys are equal. gaps is scratch, a zero for every four keys. fresh may be left in another order.
func Merge[K ~uint64](sorted, fresh []K, gaps []byte) int {
	total := len(sorted) + len(fresh[:len(fresh):min(cap(fresh), MergeMost)])
	return active.merge(firstKey(sorted, total), len(sorted), firstKey(fresh, len(fresh)), len(fresh), &gaps[:total/4+1][0])
}

func mergePortable(sorted *uint64, length int, fresh *uint64, count int, _ *byte) int {
	return MergeAny(unsafe.Slice(sorted, length+count)[:length], unsafe.Slice(fresh, count))
}

// MergeAny is Merge for any number of fresh keys. It moves each old key at most once.
func MergeAny[K ~uint64](sorted, fresh []K) int {
	slices.Sort(fresh)
	old, all := len(sorted), sorted[:len(sorted)+len(fresh)]
	for i, key := range slices.Backward(fresh) {
		place := 0
		for n := old; n > 0; n /= 2 {
			_, below := bits.Sub64(uint64(all[place+n/2]), uint64(key), 0)
			place += (n - n/2) & -int(below)
		}
		copy(all[place+i+1:], all[place:old])
		all[place+i], old = key, place
	}
	return old
}
