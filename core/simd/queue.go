package simd

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

// These kernels keep the candidates of a walk as a sorted array of keys.

const (
	// MergeMost is the most keys that one Merge takes in.
	MergeMost = 32
	// KeySlack is how many keys past the last these kernels may read and write.
	KeySlack = 8
)

// Key packs a score, a slot and a clear flag, from the highest bits down, so that keys compare as integers.
func Key(slot uint32, score float32) uint64 {
	raw := math.Float32bits(score)
	// Floats order as integers once a negative one has all its bits flipped, and any other its sign bit.
	flips := uint32(int32(raw)>>31) | floatSignBit
	return uint64(raw^flips)<<32 | uint64(slot)<<1
}

// KeyScore is the score in a key, bit for bit. The low 32 bits may hold anything.
func KeyScore(key uint64) float32 {
	ordered := uint32(key >> 32)
	flips := uint32(int32(^ordered)>>31) | floatSignBit
	return math.Float32frombits(ordered ^ flips)
}

// Admit writes the keys of the slots whose scores are not above limit to room, and returns them.
func Admit[K ~uint64](slots []uint32, scores []float32, limit float32, room []K) []K {
	n := len(slots)
	if n == 0 {
		return room[:0]
	}
	kept := active.admit(&slots[0], &scores[:n][0], n, limit, firstKey(room, n))
	return room[:kept]
}

// firstKey returns the address of some keys. It panics unless they have room for n, and for KeySlack more.
func firstKey[K ~uint64](keys []K, n int) *uint64 {
	return (*uint64)(unsafe.Pointer(&keys[:n+KeySlack][0]))
}

func admitPortable(slots *uint32, scores *float32, count int, limit float32, keys *uint64) (kept int) {
	for i, score := range unsafe.Slice(scores, count) {
		// Every key is written, and only one that passes is counted. That compiles to no branch.
		*at(keys, kept) = Key(*at(slots, i), score)
		passes := 1
		if score > limit {
			passes = 0
		}
		kept += passes
	}
	return kept
}

// Merge inserts 1 to MergeMost fresh keys among the sorted ones, which grow into their spare capacity.
// It returns the first place that changed. No two keys may be equal, and fresh may be left in another order.
// gaps is scratch: a zero byte for every four keys.
func Merge[K ~uint64](sorted, fresh []K, gaps []byte) int {
	_ = fresh[:len(fresh):min(cap(fresh), MergeMost)] // This panics if there are too many.
	total := len(sorted) + len(fresh)
	gaps = gaps[:total/4+1]
	return active.merge(firstKey(sorted, total), len(sorted), firstKey(fresh, len(fresh)), len(fresh), &gaps[0])
}

func mergePortable(sorted *uint64, length int, fresh *uint64, count int, _ *byte) int {
	return MergeAny(unsafe.Slice(sorted, length+count)[:length], unsafe.Slice(fresh, count))
}

// MergeAny is Merge for any number of fresh keys. It moves each old key at most once.
func MergeAny[K ~uint64](sorted, fresh []K) int {
	slices.Sort(fresh)
	all := sorted[:len(sorted)+len(fresh)]
	unmoved := len(sorted)
	for i, key := range slices.Backward(fresh) {
		// This is a binary search without branches. The borrow is 1 if the middle key is below the fresh one.
		place := 0
		for n := unmoved; n > 0; n /= 2 {
			_, borrow := bits.Sub64(uint64(all[place+n/2]), uint64(key), 0)
			place += (n - n/2) & -int(borrow)
		}
		// The old keys from there on make room for this key, and for the i fresh ones below it.
		copy(all[place+i+1:], all[place:unmoved])
		all[place+i] = key
		unmoved = place
	}
	return unmoved
}
