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

// copyModel puts the model in the pool, in the forms that the kernels read. C.Model describes those.
func (b *backend) copyModel() error {
	b.inserting.Lock()
	defer b.inserting.Unlock()
	m := b.model
	rows := m.ListCount + 1 // with the outliers' centroid
	centres := m.Centroids.Items[:rows*m.Width]
	if m.HasProductCodes() {
		centres = m.Rotated.Items[:rows*m.Width]
	}
	words := slices.Concat(m.Words.X[:], m.Words.Y[:], m.Rotation.Factors)
	wordLevels, wordStep := levelsOfWords(&m.Words)

	var p plan
	centroidsPart := planned[float32](&p, simd.Padded(rows, C.LANES)*m.Width)
	centresPart := planned[float32](&p, len(centres))
	lengthsPart := planned[float32](&p, rows)
	wordsPart := planned[float32](&p, len(words))
	levelsPart := planned[[4]int8](&p, len(wordLevels))
	held, err := b.Take(p.bytes/lists.UnitBytes, false)
	if err != nil {
		return err
	}
	b.held = held

	base := b.pool.address(held.Start)
	b.onDevice = describe(m)
	b.onDevice.pool = b.pool.base
	b.onDevice.centroids = centroidsPart.at(base)
	b.onDevice.centres = centresPart.at(base)
	b.onDevice.lengths = lengthsPart.at(base)
	b.onDevice.words = wordsPart.at(base)
	b.onDevice.word_levels = levelsPart.at(base)
	b.onDevice.word_step = C.float(wordStep)

	s := b.insertStream()
	uploadInGroups(s, b.onDevice.centroids, m)
	s.upload(b.onDevice.centres, arena.AsBytes(centres))
	s.upload(b.onDevice.lengths, arena.AsBytes(m.Lengths.Items[:rows]))
	s.upload(b.onDevice.words, arena.AsBytes(words))
	s.upload(b.onDevice.word_levels, arena.AsBytes(wordLevels[:]))
	return s.wait()
}

// describe sets the sizes of a model, and leaves its addresses.
func describe(m *lists.Model) C.Model {
	described := C.Model{
		lists:    C.u32(m.ListCount),
		width:    C.u32(m.Width),
		pieces:   C.u32(partsOf(m.Width, C.PIECE_COLUMNS)),
		span:     C.u32(m.Rotation.Span),
		rounding: C.float(m.Rounding()),
	}
	for i, start := range m.Rotation.Starts {
		described.starts[i] = C.u32(start)
	}
	if m.Metric == store.InnerProduct {
		described.inner_product = 1
	}
	// A unit holds one word of each entry in a group. The codes follow the slots and the factors.
	described.group_units = C.CODES_UNIT
	if m.HasProductCodes() {
		described.product_codes = 1
		described.piece_words = C.PRODUCT_PIECE_WORDS
	} else {
		described.piece_words = C.FLAT_PIECE_WORDS
		described.group_units += described.width // A flat list holds the vectors too.
	}
	described.group_units += described.pieces * described.piece_words
	return described
}

// uploadInGroups interleaves the centroids, so that a warp with one for each lane reads adjacent memory.
func uploadInGroups(s *stream, to address, m *lists.Model) {
	const columns = 4 // that a lane loads at once
	group := make([][columns]float32, C.LANES*m.Width/columns)
	for list := range m.ListCount + 1 {
		lane := list % C.LANES
		centroid := m.Centroid(uint32(list))
		for i := range m.Width / columns {
			group[i*C.LANES+lane] = [columns]float32(centroid[columns*i:])
		}
		if lane == C.LANES-1 || list == m.ListCount {
			bytes := arena.AsBytes(group)
			s.upload(to, bytes)
			to += address(len(bytes))
		}
	}
}

// levelsOfWords rounds the codewords of a product code to multiples of a step.
// For each byte of a code it gives the four multiples that its two nibbles stand for.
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
