package quant

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const dim = 200

func extend(t *testing.T, c *Codes, v *store.Vectors, start int, values []float32) {
	t.Helper()
	end := start + len(values)/dim
	if err := v.Grow(end); err != nil {
		t.Fatal(err)
	}
	for slot := start; slot < end; slot++ {
		if err := v.Set(uint32(slot), values[(slot-start)*dim:][:dim], nil); err != nil {
			t.Fatal(err)
		}
	}
	s := &store.Store{Vectors: *v}
	s.Records.Items = slices.Repeat([]store.Record{{Removed: store.Never}}, end)
	if err := c.Extend(s, start, end, true, parallel.Budget{Threads: 2}); err != nil {
		t.Fatal(err)
	}
}

func mapped(values []float32, change func(float64) float64) []float32 {
	for i, x := range values {
		values[i] = float32(change(float64(x)))
	}
	return values
}

// Reranking stops where the gauge says that no candidate can still win.
func TestGaugeBoundsTheErrorOfCodeScores(t *testing.T) {
	const rows = 500
	shapes := map[string]func(float64) float64{
		"plain":  func(x float64) float64 { return x },
		"tiny":   func(x float64) float64 { return x * 1e-12 },
		"pixels": func(x float64) float64 { return math.Round(min(max(x*30, 0), 255)) },
	}
	for name, shape := range shapes {
		for i := range 3 * len(store.MetricNames) {
			v := store.Vectors{Metric: store.Metric(i / 3), Dim: dim}
			c := Codes{Grid: Grid{Kind: Kind(i % 3)}}
			metricName := fmt.Sprint(store.MetricNames[v.Metric], ", kind ", c.Kind)
			extend(t, &c, &v, 0, mapped(sample.Vectors(1, rows, dim), shape))
			query := make([]float32, v.Width())
			slots := make([]uint32, rows)
			exact, coded := make([]float32, rows), make([]float32, rows)
			for slot := range slots {
				slots[slot] = uint32(slot)
			}
			squares := 0.0
			for raw := range slices.Chunk(mapped(sample.Vectors(2, 20, dim), shape), dim) {
				if err := v.Metric.PrepareQuery(query, raw); err != nil {
					t.Fatal(err)
				}
				floats := v.Table()
				gauge := c.EncodeQuery(&v, query, new(Scratch))
				floats.Score(simd.Address(query), slots, exact)
				gauge.Table.Score(gauge.Code, slots, coded)
				bias := 0.0
				for slot := range slots {
					expected := gauge.CodeScore(exact[slot])
					sigmas := (float64(coded[slot]) - expected) / gauge.Noise(expected)
					bias += sigmas / rows
					squares += sigmas * sigmas
				}
				squares -= bias * bias * rows // What all rows share does not change their order.
				if math.Abs(bias) > 4 {
					t.Errorf("%s, %s: scores are %.1f standard deviations off", name, metricName, bias)
				}
			}
			if sigmas := math.Sqrt(squares / (20 * rows)); !(sigmas > 0.5 && sigmas < 1.3) {
				t.Errorf("%s, %s: errors are %.2f times what the gauge says", name, metricName, sigmas)
			}
		}
	}
}

func TestCodesAreRefittedWhenRowsDrift(t *testing.T) {
	for _, kind := range []Kind{Bytes, Nibbles, Bits} {
		v, c := store.Vectors{Dim: dim}, Codes{Grid: Grid{Kind: kind}}
		extend(t, &c, &v, 0, sample.Vectors(1, 1000, dim))
		extend(t, &c, &v, 1000, sample.Vectors(2, 100, dim))
		if c.Fitted != 1000 {
			t.Fatalf("kind %d: rows like the first ones caused a refit", kind)
		}
		extend(t, &c, &v, 1100, mapped(sample.Vectors(3, 200, dim), func(x float64) float64 { return x + 50 }))
		if c.Fitted != 1300 || !c.Encode(&v, 1200, make([]byte, c.Width), new(Scratch)) {
			t.Errorf("kind %d: a drifted row does not fit", kind)
		}
	}
}
