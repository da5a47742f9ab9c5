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

// checkScores compares a kernel with the portable one, bit for bit, and with a
// float64 sum, for every number of rows up to testRows.
func checkScores[T byte | float32](t *testing.T, set kernelSet, m Measure, query, rows []T, scales []float32, term func(q, x T, scale float64) float64) {
	t.Helper()
	width := len(query)
	stride := width * int(unsafe.Sizeof(query[0]))
	allSlots, allScores := guarded[uint32](t, testRows), guarded[float32](t, testRows)
	for i := range allSlots {
		allSlots[i] = uint32(i * 5 % testRows)
	}
	allWanted := make([]float32, testRows)
	portable.score[m](Address(query), Address(rows), &scales[0], stride, &allSlots[0], testRows, 0, &allWanted[0])
	for i, slot := range allSlots {
		var sum, size float64
		for j, q := range query {
			value := term(q, rows[int(slot)*width+j], float64(scales[slot]))
			sum, size = sum+value, size+math.Abs(value)
		}
		if math.Abs(float64(allWanted[i])-sum) > 1e-5*size {
			t.Fatalf("measure %d, width %d: portable gives %v, float64 gives %v", m, width, allWanted[i], sum)
		}
	}
	for start := range testRows {
		clear(allScores)
		slots, scores := allSlots[start:], allScores[start:]
		set.prefetch(Address(rows), stride, &slots[0], len(slots))
		set.score[m](Address(query), Address(rows), &scales[0], stride, &slots[0], len(slots), start%3*4, &scores[0])
		if want := append(make([]float32, start), allWanted[start:]...); !slices.Equal(allScores, want) {
			t.Fatalf("measure %d, width %d, %d rows: got %v, want %v", m, width, len(slots), allScores, want)
		}
	}
}

func square(x float64) float64 { return x * x }

func TestFloatKernels(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		draw := func() float32 { return float32(random.NormFloat64()) }
		for _, dim := range testDims() {
			width := Padded(dim, LineFloats)
			query, rows := paddedRows(t, 1, dim, width, draw), paddedRows(t, testRows, dim, width, draw)
			scales := paddedRows(t, testRows, 1, 1, draw)
			checkScores(t, set, L2, query, rows, scales, func(q, x float32, _ float64) float64 { return square(float64(q) - float64(x)) })
			checkScores(t, set, ScaledL2, query, rows, scales, func(q, x float32, s float64) float64 { return square(float64(q) - s*float64(x)) })
			checkScores(t, set, NegDot, query, rows, scales, func(q, x float32, _ float64) float64 { return -float64(q) * float64(x) })
		}
	})
}

func checkCodeKernels(t *testing.T, set kernelSet, dim int, row, query, signedQuery func() byte) {
	width := Padded(dim, LineBytes)
	rows, scales := paddedRows(t, testRows, dim, width, row), make([]float32, testRows)
	checkScores(t, set, CodeL2, paddedRows(t, 1, dim, width, query), rows, scales,
		func(q, x byte, _ float64) float64 { return square(float64(q) - float64(x)) })
	checkScores(t, set, CodeNegDot, paddedRows(t, 1, dim, width, signedQuery), rows, scales,
		func(q, x byte, _ float64) float64 { return -float64(int8(q)) * float64(x) })
}

func TestCodeKernels(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		code := func() byte { return byte(random.IntN(MaxCode + 1)) }
		for _, dim := range testDims() {
			checkCodeKernels(t, set, dim, code, code, func() byte { return byte(random.IntN(2*MaxCode+1) - MaxCode) })
		}
	})
}

func TestCodeKernelsDoNotOverflow(t *testing.T) {
	always := func(code int) func() byte { return func() byte { return byte(code) } }
	eachSet(t, func(t *testing.T, set kernelSet, _ *rand.Rand) {
		checkCodeKernels(t, set, 65536, always(MaxCode), always(0), always(-MaxCode))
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
			width, limit, foreign := LinkAlignment*(1+trial%5), 1+random.Uint32N(400), uint64(trial%2)*random.Uint64()
			links := paddedRows(t, 20, width, width, func() uint32 { return random.Uint32N(limit+20) - 10 })
			words := guarded[uint64](t, int(limit/64+1))
			words[limit/64] = 1 << (limit % 64)
			seen := map[uint32]bool{}
			for count := 1; count < 5; count++ {
				lists := paddedRows(t, count, 1, 1, func() uint32 { return random.Uint32N(20) })
				var want []uint32
				for _, list := range lists {
					for _, slot := range links[int(list)*width:][:width] {
						if slot < limit && !seen[slot] && foreign>>((slot+slot/64)%64)&1 == 0 {
							seen[slot] = true
							want = append(want, slot)
						}
					}
				}
				fresh := guarded[uint32](t, count*width)
				gather := set.gather
				if foreign != 0 {
					gather = set.gatherOwn
				}
				n := gather(&links[0], width, &lists[0], count, &words[0], uint64(limit), foreign, &fresh[0])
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
