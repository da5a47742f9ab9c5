package simd

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded returns n values that end where an unreadable page begins.
func guarded[T any](t *testing.T, n int) []T {
	size, page := n*int(unsafe.Sizeof(*new(T))), os.Getpagesize()
	usable := Padded(size, page)
	memory, err := unix.Mmap(-1, 0, usable+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		err = unix.Mprotect(memory[usable:], unix.PROT_NONE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Munmap(memory) })
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[usable-size])), n)
}

func paddedRows[T any](t *testing.T, rows, dim, width int, draw func() T) []T {
	values := guarded[T](t, rows*width)
	for i := range values {
		if i%width < dim {
			values[i] = draw()
		}
	}
	return values
}

func eachSet(t *testing.T, test func(*testing.T, kernelSet, *rand.Rand)) {
	for _, set := range supported() {
		t.Run(set.name, func(t *testing.T) { test(t, set, rand.New(rand.NewPCG(1, 2))) })
	}
}

func testDims() []int {
	dims := []int{384, 784, 1537}
	for dim := 1; dim <= 2*LineBytes+1; dim++ {
		dims = append(dims, dim)
	}
	return dims
}

const testRows = 13

// checkScores compares a kernel with the portable one, bit for bit, for every number of rows up to
// testRows, and that with a float64 sum of the terms of each row's values.
func checkScores(t *testing.T, set kernelSet, m Measure, query *byte, rows []byte, scales []float32, dim int, term func(slot, column int) float64) {
	t.Helper()
	stride := len(rows) / testRows
	allSlots, allScores := guarded[uint32](t, testRows), guarded[float32](t, testRows)
	for i := range allSlots {
		allSlots[i] = uint32(i * 5 % testRows)
	}
	allWanted := make([]float32, testRows)
	portable.score[m](query, &rows[0], &scales[0], stride, &allSlots[0], testRows, 0, &allWanted[0])
	for i, slot := range allSlots {
		var sum, size float64
		for column := range dim {
			value := term(int(slot), column)
			sum, size = sum+value, size+math.Abs(value)
		}
		if !(math.Abs(float64(allWanted[i])-sum) <= 1e-5*size) {
			t.Fatalf("measure %d, dim %d: portable gives %v, float64 gives %v", m, dim, allWanted[i], sum)
		}
	}
	for start := range testRows {
		clear(allScores)
		slots, scores := allSlots[start:], allScores[start:]
		set.prefetch(&rows[0], stride, &slots[0], len(slots))
		set.score[m](query, &rows[0], &scales[0], stride, &slots[0], len(slots), start%3*4, &scores[0])
		if want := append(make([]float32, start), allWanted[start:]...); !slices.Equal(allScores, want) {
			t.Fatalf("measure %d, dim %d, %d rows: got %v, want %v", m, dim, len(slots), allScores, want)
		}
	}
}

func square(x float64) float64 { return x * x }

func TestValueKernels(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		normal := func() float32 { return float32(random.NormFloat64()) }
		draws := [...]func() float32{
			Float32: normal,
			Float16: func() float32 { return float32(math.Ldexp(float64(random.IntN(4001)-2000), random.IntN(30)-24)) },
			Uint8:   func() float32 { return float32(random.IntN(256)) },
			Int8:    func() float32 { return float32(random.IntN(256) - 128) },
		}
		for i, dim := range testDims() {
			for e := range ElementCount {
				if e != Float32 && i%5 != 0 {
					continue
				}
				width := Padded(dim, LineBytes/e.Size())
				query, values := paddedRows(t, 1, dim, width, normal), paddedRows(t, testRows, dim, width, draws[e])
				rows, scales := guarded[byte](t, len(values)*e.Size()), paddedRows(t, testRows, 1, 1, normal)
				if e == Float32 {
					copy(rows, unsafe.Slice(Address(values), len(rows)))
				} else if e.Narrow(values, rows) < len(values) {
					t.Fatalf("element %d refuses a value", e)
				}
				for m, term := range []func(q, x, scale float64) float64{
					L2:       func(q, x, _ float64) float64 { return square(q - x) },
					ScaledL2: func(q, x, scale float64) float64 { return square(q - scale*x) },
					NegDot:   func(q, x, _ float64) float64 { return -q * x },
				} {
					checkScores(t, set, Measure(m).On(e), Address(query), rows, scales, dim, func(slot, column int) float64 {
						return term(float64(query[column]), float64(values[slot*width+column]), float64(scales[slot]))
					})
				}
			}
		}
	})
}

// checkCodeKernels draws the levels of nibbles, too, with level.
func checkCodeKernels(t *testing.T, set kernelSet, dim int, random *rand.Rand, level, unsigned, signed func() byte) {
	width, levels := Padded(dim, LineBytes), paddedRows(t, 1, 16, 16, level)
	bytes, nibbles := paddedRows(t, testRows, width, width, level), paddedRows(t, testRows, width, width, func() byte { return byte(random.Uint32()) })
	check := func(l2 Measure, rows []byte, columns int, value func(slot, column int) byte) {
		scales := unsafe.Slice((*float32)(unsafe.Pointer(&levels[0])), 4)
		query, signedQuery := paddedRows(t, 1, columns, columns, unsigned), paddedRows(t, 1, columns, columns, signed)
		checkScores(t, set, l2, &query[0], rows, scales, columns, func(slot, column int) float64 { return square(float64(query[column]) - float64(value(slot, column))) })
		checkScores(t, set, l2+1, &signedQuery[0], rows, scales, columns, func(slot, column int) float64 {
			return -float64(int8(signedQuery[column])) * float64(value(slot, column))
		})
	}
	check(CodeL2, bytes, width, func(slot, column int) byte { return bytes[slot*width+column] })
	check(NibbleL2, nibbles, 2*width, func(slot, column int) byte {
		return levels[nibbles[slot*width+column/(2*LineBytes)*LineBytes+column%LineBytes]>>(column/LineBytes%2*4)&15]
	})
}

func TestCodeKernels(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		code := func() byte { return byte(random.IntN(MaxCode + 1)) }
		for dim := LineBytes; dim < 2000; dim += LineBytes {
			checkCodeKernels(t, set, dim, random, code, code, func() byte { return byte(random.IntN(2*MaxCode+1) - MaxCode) })
		}
	})
}

func TestCodeKernelsDoNotOverflow(t *testing.T) {
	always := func(code int) func() byte { return func() byte { return byte(code) } }
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		checkCodeKernels(t, set, 65536, random, always(MaxCode), always(0), always(-MaxCode))
	})
}

func TestBitKernels(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for _, size := range []int{64, 128, 192, 8256} {
			columns := 8 * (size - BitFactorBytes)
			levels := paddedRows(t, 1, columns, 8*size, func() byte { return byte(random.IntN(2*MaxMagnitude+1) - MaxMagnitude) })
			rows, query := paddedRows(t, testRows, size, size, func() byte { return byte(random.Uint32()) }), guarded[byte](t, BitQueryBytes(size))
			for slot := range testRows {
				*FactorsOf(rows[slot*size:][:size]) = BitFactors{Square: float32(slot), Scale: float32(2 + slot)}
			}
			total := set.packBits(&levels[0], len(levels), &query[0])
			*WeightsOf(query) = BitWeights{Constant: 3, Square: 5, Base: float32(total), Slope: -2}
			checkScores(t, set, BitEstimate, &query[0], rows, []float32{0}, columns+1, func(slot, column int) float64 {
				if column == columns {
					return float64(3 + 5*slot)
				}
				return float64((2 + slot) * int(int8(levels[column])) * (1 - 2*int(rows[slot*size+column/8]>>(column%8)&1)))
			})
		}
	})
}

func TestEncode(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		draw := func() float32 { return float32(random.NormFloat64()) }
		for _, dim := range testDims() {
			width, lowest := Padded(dim, LineFloats), float32(dim%2*-MaxCode)
			vector, origin := paddedRows(t, 1, dim, width, draw), paddedRows(t, 1, dim, width, draw)
			code, wantCode := guarded[byte](t, width), make([]byte, width)
			loss := set.encode(&vector[0], &origin[0], width, 0.7, 60, lowest, MaxCode, &code[0])
			wantLoss := encodePortable(&vector[0], &origin[0], width, 0.7, 60, lowest, MaxCode, &wantCode[0])
			if loss != wantLoss || !slices.Equal(code, wantCode) {
				t.Fatalf("dim %d: got %v with loss %v, want %v with loss %v", dim, code, loss, wantCode, wantLoss)
			}
			var sum float64
			for i, x := range vector {
				steps, level := (0.7*float64(x)-float64(origin[i]))*60, float64(int8(code[i]))
				if math.Abs(min(max(steps, float64(lowest)), MaxCode)-level) > 0.501 {
					t.Fatalf("dim %d: %v steps became level %v", dim, steps, level)
				}
				sum += square(steps - level)
			}
			if math.Abs(sum-float64(loss)) > 1e-3*(1+sum) {
				t.Fatalf("dim %d: loss %v, float64 gives %v", dim, loss, sum)
			}
		}
	})
}

func TestGatherAgreesWithAMap(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for trial := range 200 {
			width, limit := LinkAlignment*(1+trial%5), 1+random.Uint32N(400)
			links := paddedRows(t, 20, width, width, func() uint32 { return random.Uint32N(limit+20) - 10 })
			words := guarded[uint64](t, int(limit/64+1))
			words[limit/64] = 1 << (limit % 64)
			seen := map[uint32]bool{}
			for count := 1; count < 5; count++ {
				lists := paddedRows(t, count, 1, 1, func() uint32 { return random.Uint32N(20) })
				var want []uint32
				for _, list := range lists {
					for _, slot := range links[int(list)*width:][:width] {
						if slot < limit && !seen[slot] {
							seen[slot] = true
							want = append(want, slot)
						}
					}
				}
				fresh := guarded[uint32](t, count*width+LinkAlignment)
				n := set.gather(&links[0], width, &lists[0], count, &words[0], limit, &fresh[0])
				if !slices.Equal(fresh[:n], want) {
					t.Fatalf("trial %d: got %v, want %v", trial, fresh[:n], want)
				}
			}
		}
	})
}

func TestCeilingCapsTheLevel(t *testing.T) {
	sets := []kernelSet{{name: "portable"}, {name: "avx2"}}
	for ceiling, want := range map[string]string{"": "avx2", "portable": "portable", "avx2": "avx2", "avx512": "avx2"} {
		if got, err := choose(sets, ceiling); err != nil || got.name != want {
			t.Errorf("ceiling %q: got %q, %v; want %q", ceiling, got.name, err, want)
		}
	}
	if _, err := choose(sets, "sse"); err == nil {
		t.Error("an unknown ceiling was accepted")
	}
}
