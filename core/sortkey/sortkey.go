// Package sortkey reads the score out of a key that simd.Key has made.
//
// The high 32 bits of a key are a score, coded so that keys compare as integers as their scores do as floats.
// The low 32 bits break ties, and each user of keys decides what they hold.
package sortkey

import "math"

const signBit = 1 << 31

// Score is the score in a key, bit for bit.
func Score(key uint64) float32 {
	coded := uint32(key >> 32)
	// simd.Key flips every bit of a negative score, and only the sign of any other.
	onesIfNegative := uint32(int32(^coded) >> 31)
	return math.Float32frombits(coded ^ (onesIfNegative | signBit))
}
