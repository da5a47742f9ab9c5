package walk_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"annpar/core/graphindex/build"
	"annpar/core/graphindex/graph"
	"annpar/core/graphindex/walk"
	"annpar/core/internal/sample"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	rows, dim = 6000, 32
	k, ef     = 100, 512
)

type fixture struct {
	view    vectors.View
	graph   graph.Graph
	queries [][]float32
	truth   [][]int64
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

var sharedFixture = sync.OnceValue(func() *fixture {
	f := new(fixture)
	values := sample.Vectors(1, rows, dim)
	budget := parallel.Budget{Threads: 2}
	view := &f.view
	view.Dim = dim
	f.graph.Degree = 8 // so few links that the search has to work for its recall
	must(view.Store.Grow(rows))
	for slot := range uint32(rows) {
		view.Records.Items[slot] = store.Record{ID: int64(slot), Removed: store.Never}
		must(view.Set(slot, values[slot*dim:][:dim], nil))
	}
	must(view.Codes.Refit(&view.Store, rows, budget))
	view.Sketch.Kind = quant.Nibbles
	must(view.Sketch.Refit(&view.Store, rows, budget))
	builder := build.Builder{Settings: build.Settings{Beam: 32}}
	builder.Bind(view, &f.graph, budget)
	must(builder.LinkAll(rows))
	view.Count = rows
	view.Live = rows
	must(view.RebuildIDs(0, nil))
	for query := range slices.Chunk(sample.Vectors(2, 20, dim), dim) {
		f.queries = append(f.queries, query)
		f.truth = append(f.truth, sample.Nearest("l2", values, query, 10*k))
	}
	return f
})

type lastingLease struct{}

func (lastingLease) Retain()  {}
func (lastingLease) Release() {}

func request(query []float32, workers, ef int) *walk.Request {
	return &walk.Request{
		Request: vectors.Request{
			View: &sharedFixture().view, Query: query, K: k, Bound: store.Unbounded,
			Precision: vectors.Precision(math.Float32bits(query[0]) % 3),
		},
		Options: walk.Options{Graph: &sharedFixture().graph, Falloff: 1.3, Lease: lastingLease{}, Depth: k, Ef: ef, Workers: workers},
	}
}

func idsOf(hits []store.Hit) (ids []int64) {
	for _, hit := range hits {
		ids = append(ids, hit.ID)
	}
	return ids
}

type searchFunc func(*walk.Request) (vectors.Answer, error)

// recall checks that each row is full, sorted and free of repeats.
func recall(t *testing.T, workers, ef int, run searchFunc) (mean float64) {
	t.Helper()
	f := sharedFixture()
	for i, query := range f.queries {
		answer, err := run(request(query, workers, ef))
		hits, ids := answer.Hits, idsOf(answer.Hits)
		sorted := slices.IsSortedFunc(hits, func(a, b store.Hit) int { return cmp.Compare(a.Score, b.Score) })
		if err != nil || !sorted || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != k {
			t.Errorf("%d workers found %v (%v)", workers, hits, err)
		}
		mean += sample.Recall(ids, f.truth[i][:k]) / float64(len(f.queries))
	}
	return mean
}

// eachForm runs a test with each form of iQAN. form makes a search take it.
func eachForm(t *testing.T, test func(t *testing.T, form func(searchFunc) searchFunc)) {
	for name, merging := range map[string]bool{"owning": false, "merging": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(run searchFunc) searchFunc {
				return func(r *walk.Request) (vectors.Answer, error) {
					r.Merging = merging
					return run(r)
				}
			})
		})
	}
}

func lockstep(t *testing.T, absent func(round, worker int) bool) *walk.Lockstep {
	l := &walk.Lockstep{Absent: absent}
	t.Cleanup(l.Release)
	return l
}

func recallAlone(t *testing.T, ef int) float64 { return recall(t, 1, ef, lockstep(t, nil).Search) }

func TestAnyNumberOfWorkersKeepsRecallAndSharesTheWork(t *testing.T) {
	alone := lockstep(t, nil)
	aloneRecall := recall(t, 1, ef, alone.Search)
	opening, err := alone.OpeningPaths(request(sharedFixture().queries[0], 1, ef), 4)
	if err != nil || aloneRecall < 0.99 || !slices.Equal(opening, []int{1, 2, 4, 8}) {
		t.Fatalf("one worker has recall %.4f, and opens with paths %v (%v)", aloneRecall, opening, err)
	}
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		for workers := 2; workers <= walk.MaxWorkers; workers++ {
			l := lockstep(t, nil)
			got := recall(t, workers, ef, form(l.Search))
			if got < aloneRecall-0.005 || l.ScoredTwice(workers) > 0 || l.Scored > alone.Scored*3/2 || l.Rounds >= alone.Rounds {
				t.Errorf("%d workers: recall %.4f, %d rows in %d rounds, %d of them twice; alone %.4f, %d in %d",
					workers, got, l.Scored, l.Rounds, l.ScoredTwice(workers), aloneRecall, alone.Scored, alone.Rounds)
			}
		}
	})
}

func TestUnevenWorkersKeepRecall(t *testing.T) { eachForm(t, testUnevenWorkers) }

func testUnevenWorkers(t *testing.T, form func(searchFunc) searchFunc) {
	random := rand.New(rand.NewPCG(1, 1))
	schedules := map[string]func(round, worker int) bool{
		"random":      func(int, int) bool { return random.IntN(3) > 0 },
		"late helper": func(round, worker int) bool { return worker == 1 && round < 200 },
		"slow leader": func(round, worker int) bool { return worker == 0 && round%10 != 9 },
	}
	for _, ef := range []int{k, ef} {
		alone := recallAlone(t, ef)
		for name, absent := range schedules {
			for _, workers := range []int{2, 5, ef / 16} {
				if got := recall(t, workers, ef, form(lockstep(t, absent).Search)); got < alone-0.005 {
					t.Errorf("%s, %d workers, ef %d: recall %.4f; alone %.4f", name, workers, ef, got, alone)
				}
			}
		}
	}
}

// everyOtherID permits half of the vectors, from one id on.
func everyOtherID(t *testing.T, first int64) store.Mask {
	var ids []int64
	for id := first; id < rows; id += 2 {
		ids = append(ids, id)
	}
	filter, err := store.NewFilter(ids, false)
	must(err)
	t.Cleanup(func() { filter.Close() })
	mask, err := filter.Mask(&sharedFixture().view.Store, nil)
	must(err)
	t.Cleanup(mask.Release)
	return mask
}

func TestWorkersKeepToAFilter(t *testing.T) { eachForm(t, testFilter) }

func testFilter(t *testing.T, form func(searchFunc) searchFunc) {
	f := sharedFixture()
	mask := everyOtherID(t, 0)
	for _, acorn := range []bool{false, true} {
		for _, workers := range []int{1, 2, 7, 32} {
			l := lockstep(t, nil)
			mean := 0.0
			for i, query := range f.queries {
				r := request(query, workers, 2*ef)
				r.Mask = mask
				r.Acorn = acorn
				if !acorn {
					r.Depth = 2 * k
				}
				answer, err := form(l.Search)(r)
				odd := func(id int64) bool { return id%2 == 1 }
				ids := idsOf(answer.Hits)
				isDepthAsExpected := answer.Depth >= r.Depth*2/3 && answer.Depth <= r.Depth*3/2
				if err != nil || len(ids) != k || slices.ContainsFunc(ids, odd) || !isDepthAsExpected {
					t.Fatalf("acorn %v, %d workers: %v at depth %d (%v)", acorn, workers, ids, answer.Depth, err)
				}
				mean += sample.Recall(idsOf(answer.Hits), slices.DeleteFunc(slices.Clone(f.truth[i]), odd)[:k]) / float64(len(f.queries))
			}
			if mean < 0.99 || l.ScoredTwice(workers) > 0 {
				t.Errorf("acorn %v, %d workers: recall %.4f, and %d rows scored twice", acorn, workers, mean, l.ScoredTwice(workers))
			}
		}
	}
}

func TestCallersShareTheHelpers(t *testing.T) { eachForm(t, testCallers) }

func testCallers(t *testing.T, form func(searchFunc) searchFunc) {
	alone := recallAlone(t, ef)
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			var s walk.Searcher
			defer s.Release()
			for _, workers := range []int{2, 3, 8, 32} {
				if got := recall(t, workers, ef, form(s.Search)); got < alone-0.005 {
					t.Errorf("%d threads: recall %.4f; alone %.4f", workers, got, alone)
				}
			}
		})
	}
	callers.Wait()
}

func TestTheLeaderDoesNotWaitForAStalledHelper(t *testing.T) {
	if parallel.CPUs < 2 || testing.Short() {
		t.Skip("needs a helper that runs beside the leader")
	}
	alone := recallAlone(t, ef)
	var s walk.Searcher
	var stalled atomic.Bool
	resume := make(chan struct{})
	defer close(resume)
	for deadline := time.Now().Add(time.Minute); !stalled.Load(); {
		got := recall(t, 2, ef, func(r *walk.Request) (vectors.Answer, error) {
			s.StallHelpers(func() { stalled.Store(true); <-resume })
			return s.Search(r)
		})
		if got != alone || time.Now().After(deadline) {
			t.Fatalf("recall %.4f; alone %.4f; a helper stalled: %v", got, alone, stalled.Load())
		}
	}
}

func TestASearchLeavesNothingBehindForTheNext(t *testing.T) {
	f := sharedFixture()
	mask := everyOtherID(t, 1)
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		for _, acorn := range []bool{false, true} {
			l := lockstep(t, nil)
			r := request(f.queries[0], walk.MaxWorkers, 20)
			r.K, r.Depth = 5, 5
			if acorn {
				r.Mask = mask
				r.Acorn = true
			}
			if _, err := form(l.Search)(r); err != nil || l.MarksLeft() > 0 {
				t.Errorf("acorn %v: %d words of visited sets are not cleared (%v)", acorn, l.MarksLeft(), err)
			}
		}
	})
}

func TestACancelledWalkLeavesItsWorkersFitForTheNext(t *testing.T) {
	alone := recallAlone(t, ef)
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		progress := new(parallel.Progress)
		l := lockstep(t, func(round, _ int) bool {
			if round == 3 {
				progress.Cancel.Store(1)
			}
			return false
		})
		r := request(sharedFixture().queries[0], 5, 4*ef)
		r.Progress = progress
		if _, err := form(l.Search)(r); err != nil || l.Scored > ef {
			t.Errorf("a cancelled walk ended with %d rows (%v)", l.Scored, err)
		}
		if got := recall(t, 5, ef, form(l.Search)); got < alone-0.005 || l.MarksLeft() > 0 {
			t.Errorf("the next walks have recall %.4f; alone %.4f", got, alone)
		}
	})
}

type countingLease struct{ held atomic.Int32 }

func (l *countingLease) Retain()  { l.held.Add(1) }
func (l *countingLease) Release() { l.held.Add(-1) }

func TestAHelperThatStallsInAWideningKeepsTheView(t *testing.T) {
	var s walk.Searcher
	defer s.Release()
	f := sharedFixture()
	lease := new(countingLease)
	resume := make(chan struct{})
	untilTrue(t, "a helper took part in a first walk", func() bool {
		r := request(f.queries[0], 2, ef)
		r.Lease = lease
		r.MayWiden = true
		s.StallWidening(func() { <-resume })
		_, err := s.Walk(r)
		return err == nil && s.IsHelped()
	})
	if err := s.Widen(rows, 2); err != nil {
		t.Fatal(err)
	}
	if found := idsOf(s.Conclude().Hits); !slices.Equal(found, f.truth[0][:k]) || lease.held.Load() < 1 {
		t.Errorf("the leader found %v, and the view has %d leases", found, lease.held.Load())
	}
	close(resume)
	untilTrue(t, "the lease was given back", func() bool { return lease.held.Load() == 0 })
}
