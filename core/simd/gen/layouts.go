package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A layout says how one cache line of each of some rows meets the query.
type layout struct {
	name     string
	integers bool
	// queryBytes is how many bytes of the query go with a byte of a row.
	queryBytes uint8
	// begin loads the constants, and returns what scores a line.
	begin func(s scorer) func(query operand.Mem, rows []rowLine)
	// end, if set, turns the rows' totals into scores. It is given where the query and the rows end.
	end func(totals reg.Register, query operand.Mem, rows []rowLine)
}

// A rowLine is one line of a row, with the row's sums and scale.
type rowLine struct {
	operand.Mem
	sums  []reg.VecVirtual
	scale reg.VecVirtual
}

func (s scorer) load(from operand.Mem) reg.VecVirtual {
	v := s.set.vector()
	build.VMOVUPS(from, v)
	return v
}

// values is a layout of numbers of a size, which widen turns into a vector of floats.
func values(name string, size int, widen func(from operand.Mem, to reg.VecVirtual)) layout {
	return layout{name: name, queryBytes: uint8(4 / size), begin: func(s scorer) func(operand.Mem, []rowLine) {
		return func(query operand.Mem, rows []rowLine) {
			for part := range 4 * cacheLine / size / s.set.bytes {
				q := s.load(query.Offset(part * s.set.bytes))
				for _, row := range rows {
					from := row.Offset(part * s.set.bytes * size / 4)
					o := operands{set: s.set, sum: row.sums[part%len(row.sums)], query: q, scale: row.scale, row: from}
					if widen != nil {
						floats := s.set.vector()
						widen(from, floats)
						o.row = floats
					}
					s.measure.accumulate(o)
				}
			}
		}
	}}
}

var valueLayouts = []layout{
	values("Float32", 4, nil),
	values("Float16", 2, func(from operand.Mem, to reg.VecVirtual) { build.VCVTPH2PS(from, to) }),
	values("Uint8", 1, func(from operand.Mem, to reg.VecVirtual) {
		build.VPMOVZXBD(from, to)
		build.VCVTDQ2PS(to, to)
	}),
	values("Int8", 1, func(from operand.Mem, to reg.VecVirtual) {
		build.VPMOVSXBD(from, to)
		build.VCVTDQ2PS(to, to)
	}),
}

func (s scorer) ones() reg.VecVirtual {
	if s.set.bytes == cacheLine {
		return nil
	}
	return repeated(0x00010001)
}

var byteLayout = layout{name: "Bytes", integers: true, queryBytes: 1, begin: func(s scorer) func(operand.Mem, []rowLine) {
	ones := s.ones()
	return func(query operand.Mem, rows []rowLine) {
		for offset := 0; offset < cacheLine; offset += s.set.bytes {
			q := s.load(query.Offset(offset))
			for _, row := range rows {
				s.measure.accumulate(operands{set: s.set, sum: row.sums[0], query: q, ones: ones, row: row.Offset(offset)})
			}
		}
	}
}}

// nibbleLayout looks each nibble up among the levels, which come in place of scales.
var nibbleLayout = layout{name: "Nibbles", integers: true, queryBytes: 2, begin: func(s scorer) func(operand.Mem, []rowLine) {
	ones := s.ones()
	nibble := s.set.vector()
	levels := s.set.vector()
	build.VPBROADCASTB(repeated(0x0F0F0F0F).AsX(), nibble)
	from := address(param("scales"), 0)
	if s.set.bytes == cacheLine {
		build.VBROADCASTI32X4(from, levels)
	} else {
		build.VBROADCASTI128(from, levels)
	}
	return func(query operand.Mem, rows []rowLine) {
		for offset := 0; offset < cacheLine; offset += s.set.bytes {
			queries := []reg.VecVirtual{s.load(query.Offset(offset)), s.load(query.Offset(cacheLine + offset))}
			for _, row := range rows {
				low := s.load(row.Offset(offset))
				high := s.set.vector()
				build.VPSRLW(operand.U8(4), low, high)
				for half, code := range []reg.VecVirtual{low, high} {
					build.VANDPS(nibble, code, code)
					build.VPSHUFB(code, levels, code)
					s.measure.accumulate(operands{set: s.set, sum: row.sums[0], query: queries[half], ones: ones, row: code})
				}
			}
		}
	}
}}
