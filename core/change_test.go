package core

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"annpar/core/internal/sample"
	"annpar/core/simd"
	"annpar/core/store"
)

func span(start, end int) (ids []int64) {
	for id := start; id < end; id++ {
		ids = append(ids, int64(id))
	}
	return ids
}

func remove(t testing.TB, ix *Index, ids []int64) {
	t.Helper()
	if _, err := ix.Remove(ids, WriteOptions{}); err != nil {
		t.Fatal(err)
	}
}

func upsert(t testing.TB, ix *Index, values []float32, ids []int64) {
	t.Helper()
	if err := addBatch(ix, values, Batch{len(ids), dim, ids, true}, WriteOptions{}); err != nil {
		t.Fatal(err)
	}
}

// Small degrees, copies and runs of removed neighbours strain the anchors most.
func TestRandomChangesKeepTheStructure(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		ix, err := New(Config{Metric: store.Metric(seed % 3), Degree: 4 << (seed % 2), EfConstruction: 8, Codes: new(Coding(seed % 5)), NSG: seed >= 6, Element: simd.Element(seed / 4 % 2)})
		if err != nil {
			t.Fatal(err)
		}
		pool, model := sample.Vectors(seed, 150, dim), map[int64]bool{}
		for range 120 {
			start := random.IntN(700)
			ids := span(start, start+1+random.IntN([]int{2, 20, 20, 100, 800}[random.IntN(5)]))
			adding := random.IntN(3) > 0
			var values []float32
			for _, id := range ids {
				if delete(model, id); adding {
					model[id], values = true, append(values, pool[random.IntN(1+random.IntN(150))*dim:][:dim]...)
				}
			}
			if adding {
				upsert(t, ix, values, ids)
			} else {
				remove(t, ix, ids)
			}
			check(t, ix)
			found := find(t, ix, pool[:dim], SearchOptions{K: 2000, Ef: 2000}).IDs
			if len(found) != len(model) || slices.ContainsFunc(found, func(id int64) bool { return !model[id] }) {
				t.Fatalf("seed %d: a search for all found %d of %d", seed, len(found), len(model))
			}
		}
		ix.Close()
	}
}

func TestSmallWritesReuseSlots(t *testing.T) {
	t.Parallel()
	const rows = 1500
	ix := emptyIndex(t, store.L2)
	add(t, ix, sample.Vectors(1, rows, dim), rows, 0)
	first := &ix.current.Load().base.Rows.Items[0]
	for i, row := range slices.Collect(slices.Chunk(sample.Vectors(2, rows, dim), dim)) {
		upsert(t, ix, row, []int64{int64(i)})
	}
	check(t, ix)
	if g := ix.current.Load(); g.base.Count > rows*9/8 || &g.base.Rows.Items[0] != first {
		t.Errorf("%d vectors take %d slots, or were moved", g.base.Live, g.base.Count)
	}
}

func TestVersionsOfOneIDDoNotPileUp(t *testing.T) {
	t.Parallel()
	values, ix := sample.Vectors(1, 8000, dim), emptyIndex(t, store.L2)
	add(t, ix, values, 8000, 0)
	for range 450 {
		values[0] += 1e-4
		upsert(t, ix, values[:dim], []int64{0})
		if g := ix.current.Load(); g.base.Linked()-g.base.Live > 250 {
			t.Fatalf("%d old versions are linked", g.base.Linked()-g.base.Live)
		}
	}
	before := ix.current.Load()
	if upsert(t, ix, values[:100*dim], span(0, 100)); ix.current.Load().base.Live != before.base.Live || ix.current.Load().base.Calibration.Changed != before.base.Calibration.Changed {
		t.Error("vectors were replaced by themselves")
	}
	check(t, ix)
}

func TestACancelledSearchSaysSo(t *testing.T) {
	t.Parallel()
	ix, progress := emptyIndex(t, store.L2), new(Progress)
	add(t, ix, sample.Vectors(1, 2000, dim), 2000, 0)
	progress.Cancel.Store(1)
	for _, options := range []SearchOptions{{Ef: 2000}, {Ef: 2000, Threads: 32}, {Exact: true}} {
		options.K, options.Progress = 1000, progress
		if _, err := ix.Search(make([]float32, dim), dim, options, Results{IDs: make([]int64, 1000), Distances: make([]float32, 1000)}); err != ErrCancelled {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}

func TestAPinnedReaderKeepsItsVectors(t *testing.T) { eachKind(t, store.L2, pinnedReader) }

func pinnedReader(t *testing.T, ix *Index, byHand func(int) SearchOptions) {
	values := sample.Vectors(1, 1500, dim)
	add(t, ix, values, 1500, 0)
	g, _ := ix.pin()
	defer g.Release()
	for part := range 20 {
		upsert(t, ix, sample.Vectors(uint64(2+part), 50, dim), span(0, 50))
	}
	check(t, ix)
	past := new(Index)
	past.current.Store(g)
	for id := range int64(50) {
		if found := find(t, past, values[id*dim:][:dim], with(byHand(100), 1, 0)); found.IDs[0] != id || found.Distances[0] != 0 {
			t.Fatalf("id %d gave %v", id, found)
		}
	}
}

// Run with -race. Ids below `steady` are only ever replaced, by a vector very near
// their last, and the others are removed for good and added under new ids.
func TestSearchesBesideEveryKindOfWrite(t *testing.T) { eachKind(t, store.L2, searchesBesideWrites) }

func searchesBesideWrites(t *testing.T, ix *Index, byHand func(int) SearchOptions) {
	const steady, passing, rounds = 700, 700, 40
	home := sample.Vectors(1, steady, dim)
	add(t, ix, slices.Concat(home, sample.Vectors(2, passing, dim)), steady+passing, 0)
	filter, _ := store.NewFilter(span(steady, 1<<16), true)
	defer filter.Close()

	var removedBelow atomic.Int64
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for _, options := range []SearchOptions{with(byHand(150), 20, 0), with(byHand(1300), 20, 32), {K: 20, Recall: 0.9999}, {K: 20, Exact: true}, {K: 20, Filter: filter}} {
		readers.Go(func() {
			for id := int64(0); !done.Load(); id = (id + 1) % steady {
				gone, start := removedBelow.Load(), time.Now()
				found := find(t, ix, home[id*dim:][:dim], options)
				time.Sleep(4 * time.Since(start)) // which leaves the writer a core
				var present [1]bool
				err := ix.Contains([]int64{id}, present[:])
				forbidden := func(other int64) bool { return other >= steady && (other < gone || options.Filter != nil) }
				if err != nil || !present[0] || found.IDs[0] != id || slices.ContainsFunc(found.IDs, forbidden) || len(slices.Compact(slices.Sorted(slices.Values(found.IDs)))) != 20 {
					t.Errorf("with %+v and ids below %d removed, id %d gave %v", options, gone, id, found)
					return
				}
			}
		})
	}

	random, next := rand.New(rand.NewPCG(1, 1)), steady
	for round := range rounds {
		rows := 1 + random.IntN(40)
		if round%20 == 19 {
			rows = 512 // enough for a bulk add
		}
		start := random.IntN(steady - rows)
		values := slices.Clone(home[start*dim:][:rows*dim])
		for i := range values {
			values[i] += random.Float32() / 1000
		}
		upsert(t, ix, values, span(start, start+rows))
		remove(t, ix, span(next, next+rows))
		next += rows
		removedBelow.Store(int64(next))
		add(t, ix, sample.Vectors(uint64(10+round), rows, dim), rows, 0)
		if round%25 == 10 {
			check(t, load(t, save(t, ix)))
			if err := ix.Compact(WriteOptions{}); err != nil {
				t.Fatal(err)
			}
		}
	}
	check(t, ix)
}

func TestBriefWritesLeaveLongUpkeep(t *testing.T) {
	t.Parallel()
	ix, progress := emptyIndex(t, store.L2), &Progress{Brief: 1}
	add(t, ix, sample.Vectors(1, 2000, dim), 2000, 0)
	if _, err := ix.Remove(span(0, 900), WriteOptions{Progress: progress}); err != nil {
		t.Fatal(err)
	}
	check(t, ix)
	before, _ := ix.Stats()
	err := ix.KeepUp(WriteOptions{})
	if after, _ := ix.Stats(); err != nil || progress.PutOff != 1 || before.Removed != 900 || after.Removed != 0 {
		t.Errorf("put off: %d; %d removed slots, and then %d (%v)", progress.PutOff, before.Removed, after.Removed, err)
	}
}

func TestCheckFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]func(*generation){
		"stray link":  func(g *generation) { g.graph.Graph.Links(0, 5)[1] = uint32(g.base.Count) },
		"double link": func(g *generation) { links := g.graph.Graph.Links(0, 5); links[len(links)-1] = links[0] },
		"lost anchor": func(g *generation) { g.graph.Graph.Nodes.Items[g.graph.Graph.Root].Anchored-- },
		"wrong count": func(g *generation) { g.base.Live-- },
		"lost id":     func(g *generation) { g.base.Records.Items[5].ID = -1 },
		"stale code":  func(g *generation) { g.base.Row(5)[0] += 3 },
	} {
		ix := emptyIndex(t, store.L2)
		add(t, ix, sample.Vectors(1, 200, dim), 200, 0)
		if plant(ix.current.Load()); ix.Check() == nil {
			t.Errorf("a %s went unseen", name)
		}
	}
}
