package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/simd"
	"annpar/core/store"
)

// copyModel puts the model in the pool, in the forms that the kernels read.
func (b *backend) copyModel() error {
	b.inserting.Lock()
	defer b.inserting.Unlock()
	m, s := b.model, b.streams[0]
	rows := m.ListCount + 1
	centres := m.Centroids.Items
	if b.isProduct() {
		centres = m.Rotated.Items
	}
	words := slices.Concat(m.Words.X[:], m.Words.Y[:], m.Rotation.Factors)
	wordLevels, wordStep := levelsOfWords(&m.Words)
	arrays := [...][]byte{
		arena.AsBytes(centres[:rows*m.Width]), arena.AsBytes(m.Lengths.Items[:rows]), arena.AsBytes(words), arena.AsBytes(wordLevels[:]),
	}

	var p plan
	grouped := planned[float32](&p, simd.Padded(rows, C.LANES)*m.Width)
	var parts [len(arrays)]part[byte]
	for i, array := range arrays {
		parts[i] = planned[byte](&p, len(array))
	}
	held, err := b.Take(p.bytes/lists.UnitBytes, false)
	if err != nil {
		return err
	}
	b.held = held
	base := b.pool.address(held.Start)
	uploadInGroups(s, grouped.at(base), m)
	for i, array := range arrays {
		s.upload(parts[i].at(base), array)
	}

	b.onDevice = describe(m)
	b.onDevice.pool, b.onDevice.centroids = b.pool.base, grouped.at(base)
	b.onDevice.centres, b.onDevice.lengths = parts[0].at(base), parts[1].at(base)
	b.onDevice.words, b.onDevice.word_levels = parts[2].at(base), parts[3].at(base)
	b.onDevice.word_step = C.float(wordStep)
	return s.wait()
}

// describe sets the sizes of a model, and leaves its addresses.
func describe(m *lists.Model) C.Model {
	described := C.Model{
		lists: C.u32(m.ListCount), width: C.u32(m.Width), pieces: C.u32(partsOf(m.Width, C.PIECE_COLUMNS)),
		span: C.u32(m.Rotation.Span), rounding: C.float(m.Rounding()),
	}
	for i, start := range m.Rotation.Starts {
		described.starts[i] = C.u32(start)
	}
	if m.Metric == store.InnerProduct {
		described.inner_product = 1
	}
	// A unit holds one word of each entry in a group.
	described.group_units = C.CODES_UNIT
	if m.Coding == simd.Nibbles {
		described.product_codes, described.piece_words = 1, C.PRODUCT_PIECE_WORDS
	} else {
		described.piece_words = C.FLAT_PIECE_WORDS
		described.group_units += described.width
	}
	described.group_units += described.pieces * described.piece_words
	return described
}

// uploadInGroups interleaves the centroids, so that a warp with one for each lane reads adjacent memory.
func uploadInGroups(s *stream, to address, m *lists.Model) {
	group := make([][4]float32, C.LANES*m.Width/4)
	for list := range m.ListCount + 1 {
		centroid := m.Centroid(uint32(list))
		for i := range m.Width / 4 {
			group[i*C.LANES+list%C.LANES] = [4]float32(centroid[4*i:])
		}
		if list%C.LANES == C.LANES-1 || list == m.ListCount {
			bytes := arena.AsBytes(group)
			s.upload(to, bytes)
			to += address(len(bytes))
		}
	}
}

// levelsOfWords rounds the words of a product code to multiples of a step, and tabulates them for each pair of nibbles.
func levelsOfWords(words *simd.Words) (levels [256][4]int8, step float64) {
	step = math.SmallestNonzeroFloat32
	for _, value := range slices.Concat(words.X[:], words.Y[:]) {
		step = max(step, math.Abs(float64(value))/C.MAX_LEVEL)
	}
	level := func(value float32) int8 { return int8(math.Round(float64(value) / step)) }
	for code := range levels {
		low, high := code&15, code>>4
		levels[code] = [4]int8{level(words.X[low]), level(words.Y[low]), level(words.X[high]), level(words.Y[high])}
	}
	return levels, step
}
