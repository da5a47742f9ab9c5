package lists

import (
	"math"
	"slices"
)

// A Key is a score and a number, of a slot or a list. Keys sort by both, in that order.
type Key uint64

// NewKey makes a key. Both zeros are one score, and NaN is below all others.
func NewKey(score float32, number uint32) Key {
	if score != score {
		score = float32(math.Inf(-1))
	}
	bits := math.Float32bits(score + 0)
	return Key(bits^(uint32(int32(bits)>>31)|1<<31))<<32 | Key(number)
}

// LastKey is the highest key with a score.
func LastKey(score float32) Key { return NewKey(score, math.MaxUint32) }

// Score is the key's score.
func (k Key) Score() float32 {
	bits := uint32(k >> 32)
	return math.Float32frombits(bits ^ (uint32(int32(^bits)>>31) | 1<<31))
}

// Number is the key's slot or list.
func (k Key) Number() uint32 { return uint32(k) }

// below is 1 if a < b, without a branch.
func below(a, b Key) int {
	if a < b {
		return 1
	}
	return 0
}

// keepUpTo drops the keys above a limit.
func keepUpTo(keys []Key, limit Key) []Key {
	kept := 0
	for _, key := range keys {
		keys[kept] = key
		kept += 1 - below(limit, key)
	}
	return keys[:kept]
}

// bringLeast moves the n least keys to the front.
func bringLeast(keys []Key, n int) {
	for rounds := 0; len(keys) > 8 && rounds < 64 && n > 0 && n < len(keys); rounds++ {
		a, b, c := keys[0], keys[len(keys)/2], keys[len(keys)-1]
		pivot, low := max(min(a, b), min(max(a, b), c)), 0
		for i, key := range keys {
			keys[i], keys[low] = keys[low], key
			low += below(key, pivot)
		}
		if n <= low {
			keys = keys[:low]
		} else {
			keys, n = keys[low:], n-low
		}
	}
	if n > 0 && n < len(keys) {
		slices.Sort(keys)
	}
}
