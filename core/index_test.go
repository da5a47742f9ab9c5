package core

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/internal/sample"
	"annpar/core/store"
)

const dim = 24

func emptyIndex(t testing.TB, metric store.Metric) *Index {
	t.Helper()
	ix, err := New(Config{Metric: metric, Degree: 16, EfConstruction: 48})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ix.Close)
	return ix
}

// eachKind runs a test on an empty index of each kind, with options that search it by hand.
func eachKind(t *testing.T, metric store.Metric, test func(t *testing.T, ix *Index, byHand func(ef int) SearchOptions)) {
	t.Run("graph", func(t *testing.T) {
		test(t, emptyIndex(t, metric), func(ef int) SearchOptions { return SearchOptions{Ef: ef} })
	})
	for name, product := range map[string]bool{"flat": false, "pq": true} {
		t.Run(name, func(t *testing.T) {
			test(t, emptyLists(t, metric, product), func(ef int) SearchOptions { return SearchOptions{Probes: ef} })
		})
	}
}

func emptyLists(t testing.TB, metric store.Metric, product bool) *Index {
	t.Helper()
	ix, err := New(Config{Metric: metric, IVF: &IVFConfig{Product: product, Streams: 1}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ix.Close)
	return ix
}

func with(o SearchOptions, k, threads int) SearchOptions {
	o.K, o.Threads = k, threads
	return o
}

// add adds values in calls of so many rows.
func add(t testing.TB, ix *Index, values []float32, rows, threads int) {
	t.Helper()
	for part := range slices.Chunk(values, rows*dim) {
		if err := addBatch(ix, part, rowsOf(part), WriteOptions{Threads: threads}); err != nil {
			t.Fatal(err)
		}
	}
}

func find(t testing.TB, ix *Index, query []float32, options SearchOptions) Results {
	results := Results{IDs: make([]int64, options.K), Distances: make([]float32, options.K)}
	width, err := ix.Search(query, dim, options, results)
	if err != nil {
		t.Error(err)
	}
	return Results{IDs: results.IDs[:width], Distances: results.Distances[:width]}
}

func check(t testing.TB, ix *Index) {
	t.Helper()
	if err := ix.Check(); err != nil {
		t.Fatal(err)
	}
}

func addBatch(ix *Index, values []float32, batch Batch, options WriteOptions) error {
	return ix.Add(values, batch, make([]int64, batch.Rows), options)
}

func rowsOf(values []float32) Batch { return Batch{Rows: len(values) / dim, Dim: dim} }

func TestSearchAgreesWithFloat64(t *testing.T) {
	t.Parallel()
	const k, queries = 10, 30
	values := sample.Vectors(1, 2000, dim)
	for metric, name := range store.MetricNames {
		for _, batch := range []int{2000, 37} {
			ix := emptyIndex(t, store.Metric(metric))
			add(t, ix, values, batch, 0)
			check(t, ix)
			walked := 0.0
			for query := range slices.Chunk(sample.Vectors(2, queries, dim), dim) {
				truth := sample.Nearest(name, values, query, k)
				if exact := find(t, ix, query, SearchOptions{K: k, Exact: true}); !slices.Equal(exact.IDs, truth) {
					t.Fatalf("%s: the scan found %v, want %v", name, exact.IDs, truth)
				}
				found := find(t, ix, query, SearchOptions{K: k, Ef: 80})
				walked += sample.Recall(found.IDs, truth) / queries
				for i, id := range found.IDs {
					if want := sample.Distance(name, query, values[id*dim:][:dim]); math.Abs(float64(found.Distances[i])-want) > 1e-5*(1+math.Abs(want)) {
						t.Fatalf("%s: id %d is at %v, want %v", name, id, found.Distances[i], want)
					}
				}
			}
			if walked < 0.98 {
				t.Errorf("%s in batches of %d: recall %.3f", name, batch, walked)
			}
		}
	}
}

func TestTheIndexIsTheSameOnAnyThreads(t *testing.T) {
	t.Parallel()
	values := sample.Vectors(1, 3000, dim)
	var first []byte
	for _, threads := range []int{1, 2, 5} {
		ix := emptyIndex(t, store.L2)
		add(t, ix, values[:2700*dim], 2000, threads)
		add(t, ix, values[2700*dim:], 100, threads)
		for _, ids := range [][]int64{span(0, 300), span(300, 900)} {
			if _, err := ix.Remove(ids, WriteOptions{Threads: threads}); err != nil {
				t.Fatal(err)
			}
			add(t, ix, values[:100*dim], 100, threads)
		}
		if file := save(t, ix); first == nil {
			first = file
		} else if !slices.Equal(file, first) {
			t.Errorf("%d threads built another index than one", threads)
		}
	}
}

func TestAnNSGWithASketchIsTheSameOnAnyThreads(t *testing.T) {
	t.Parallel()
	var files [][]byte
	for _, threads := range []int{1, 2} {
		ix, err := New(Config{Degree: 8, EfConstruction: 16, Codes: new(BitCodes), NSG: true})
		if err != nil {
			t.Fatal(err)
		}
		add(t, ix, sample.Vectors(1, 1100, dim), 1100, threads)
		files = append(files, save(t, ix))
		ix.Close()
	}
	if !slices.Equal(files[0], files[1]) {
		t.Error("two threads built another index than one")
	}
}

func TestSearchesSeeWhatAddHasReturned(t *testing.T) {
	t.Parallel()
	values, ix := sample.Vectors(1, 3000, dim), emptyIndex(t, store.L2)
	add(t, ix, values[:dim], 1, 0)
	var added atomic.Int64
	var readers sync.WaitGroup
	added.Store(1)
	for _, options := range []SearchOptions{{K: 3, Ef: 100}, {K: 3, Ef: 2000, Threads: 32}, {K: 3, Exact: true}} {
		readers.Go(func() {
			for count := added.Load(); count > 0; count = added.Load() {
				if found := find(t, ix, values[(count-1)*dim:][:dim], options); found.IDs[0] != count-1 || found.Distances[0] != 0 {
					t.Errorf("with %+v, id %d gave %v", options, count-1, found)
					return
				}
			}
		})
	}
	for _, rows := range []int{1, 2, 70, 600, 1, 300, 5, 1500, 20, 500} {
		add(t, ix, values[added.Load()*dim:][:rows*dim], rows, 0)
		added.Add(int64(rows))
	}
	added.Store(0)
	readers.Wait()
	check(t, ix)
}

// cancelledAdd returns an index of `loaded` rows, to which an add of the rest was cancelled under way.
// The add can outrun the thread that cancels it, so it has several tries.
func cancelledAdd(t *testing.T, empty func() *Index, values []float32, loaded int) *Index {
	t.Helper()
	for range 50 {
		ix, progress := empty(), new(Progress)
		add(t, ix, values[:loaded*dim], max(loaded, 1), 0)
		var canceller sync.WaitGroup
		canceller.Go(func() {
			for progress.Done.Load() == 0 {
				runtime.Gosched()
			}
			progress.Cancel.Store(1)
		})
		rest := values[loaded*dim:]
		err := addBatch(ix, rest, rowsOf(rest), WriteOptions{1, progress})
		progress.Advance(1)
		canceller.Wait()
		if err != nil && !errors.Is(err, ErrCancelled) {
			t.Fatal(err)
		}
		if err != nil && ix.current.Load().base.Live < len(values)/dim {
			return ix
		}
	}
	t.Fatal("cancelling never stopped the add")
	return nil
}

func TestACancelledAddKeepsAPrefix(t *testing.T) {
	values := sample.Vectors(1, 3000, dim)
	for _, rows := range []int{400, 2000} {
		ix := cancelledAdd(t, func() *Index { return emptyIndex(t, store.L2) }, values[:(1000+rows)*dim], 1000)
		check(t, ix)
		add(t, ix, values[ix.current.Load().base.Count*dim:], 3000, 0)
		if stored := make([]float32, len(values)); ix.Get(span(0, 3000), dim, stored) != nil || !slices.Equal(stored, values) {
			t.Errorf("after cancelling %d rows and adding the rest, the vectors differ", rows)
		}
	}
}

// regionsInUse leaves out the scratch that all indexes share.
func regionsInUse() int {
	engine.FreeIdleScratch()
	return arena.InUse()
}

func TestCloseFreesEverything(t *testing.T) {
	before, ix := regionsInUse(), emptyIndex(t, store.Cosine)
	add(t, ix, sample.Vectors(1, 1500, dim), 700, 0)
	if err := addBatch(ix, make([]float32, 600*dim), Batch{Rows: 600, Dim: dim}, WriteOptions{}); !errors.Is(err, ErrInvalid) {
		t.Errorf("zero vectors gave %v", err)
	}
	remove(t, ix, span(0, 400))
	ix.Close()
	if _, err := ix.Stats(); err != ErrClosed || regionsInUse() > before {
		t.Errorf("after Close: %v, and %d more regions in use", err, regionsInUse()-before)
	}
}
