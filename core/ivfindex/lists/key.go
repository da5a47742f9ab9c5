package lists

import (
	"math"
	"slices"

	"annpar/core/simd"
)

// A Key is a score and the number of a slot or a list, packed so that keys sort by score and then by number.
// The GPU's kernels make the same keys.
type Key uint64

// NewKey makes a key. Both zeros count as one score, and NaN as the lowest.
func NewKey(score float32, number uint32) Key {
	if score != score {
		score = float32(math.Inf(-1))
	}
	return Key(simd.Key(0, score+0)) | Key(number) // Adding 0 turns −0 into +0.
}

// LastKey is the highest key with a score.
func LastKey(score float32) Key { return NewKey(score, math.MaxUint32) }

// Score is the key's score.
func (k Key) Score() float32 { return simd.KeyScore(uint64(k)) }

// Number is the key's slot or list.
func (k Key) Number() uint32 { return uint32(k) }

// below is 1 if a < b, and else 0. It compiles without a branch, which a CPU could not predict.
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

// bringLeast moves the n least keys to the front, in any order. It is a quickselect.
func bringLeast(keys []Key, n int) {
	// A sort finishes what is short, or what bad pivots have failed to shorten.
	const shortLength, maxRounds = 8, 64
	for round := 0; 0 < n && n < len(keys); round++ {
		if len(keys) <= shortLength || round == maxRounds {
			slices.Sort(keys)
			return
		}
		pivot := median(keys[0], keys[len(keys)/2], keys[len(keys)-1])
		low := partition(keys, pivot)
		if n <= low {
			keys = keys[:low]
		} else {
			keys = keys[low:]
			n -= low
		}
	}
}

func median(a, b, c Key) Key { return max(min(a, b), min(max(a, b), c)) }

// partition moves the keys below a pivot to the front, and returns how many they are.
func partition(keys []Key, pivot Key) (low int) {
	for i, key := range keys {
		keys[i], keys[low] = keys[low], key
		low += below(key, pivot)
	}
	return low
}
