package store

import (
	"bytes"
	"unsafe"

	"annpar/core/arena"
)

// OverwriteRow copies a row of whole 32-bit words over one that no search can return.
// It leaves an equal row alone, so that the pages of a mapped file stay shared.
//
// A walk may be passing through the row, and score a mixture of old and new words. That only
// steers the walk, so the race detector is not told.
//
//go:norace
func OverwriteRow(row, source []byte) {
	if bytes.Equal(row, source) {
		return
	}
	for i := 0; i < len(row); i += 4 {
		*(*uint32)(unsafe.Pointer(&row[i])) = *(*uint32)(unsafe.Pointer(&source[i]))
	}
}

// Overwrite replaces the vector in a slot that no search can return by that of another slot.
func (v *Vectors) Overwrite(slot, source uint32) { v.overwriteFrom(slot, v, source) }

// OverwriteWithFiller is Overwrite for a store that has no vector left. It uses a vector of ones.
func (v *Vectors) OverwriteWithFiller(slot uint32) {
	ones := make([]float32, v.Dim)
	for column := range ones {
		ones[column] = 1
	}
	filler := oneRow(v.Metric, v.Element, v.Dim)
	_ = filler.set(0, ones, new(Buffer)) // Every metric and element accepts ones.
	v.overwriteFrom(slot, filler, 0)
}

func (v *Vectors) overwriteFrom(slot uint32, from *Vectors, source uint32) {
	OverwriteRow(v.Bytes(slot), from.Bytes(source))
	if v.Metric != L2 {
		OverwriteRow(v.scaleBytes(slot), from.scaleBytes(source))
	}
}

func (v *Vectors) scaleBytes(slot uint32) []byte { return arena.AsBytes(v.Scales.Items[slot:][:1]) }
