package build_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"annpar/core/arena"
	"annpar/core/graphindex/build"
	"annpar/core/graphindex/graph"
	"annpar/core/graphindex/walk"
	"annpar/core/internal/sample"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	rows, dim = 1000, 16
	k         = 10
)

// A fixture is a graph over some vectors. The id of each is its slot.
type fixture struct {
	*testing.T
	values  []float32
	view    vectors.View
	graph   graph.Graph
	builder build.Builder
}

type options struct {
	metric          store.Metric
	degree, threads int
	nsg, onCodes    bool
}

// newFixture stores the vectors, and links none of them.
func newFixture(t *testing.T, values []float32, o options) *fixture {
	f := &fixture{T: t, values: values}
	t.Cleanup(func() {
		f.builder.Release()
		f.graph.Release()
		arena.ReleaseAll(f.view.Arrays())
	})
	count := len(values) / dim
	budget := parallel.Budget{Threads: max(o.threads, 1)}
	f.view.Dim = dim
	f.view.Metric = o.metric
	f.view.Version = 1
	f.must(f.view.Store.Grow(count))
	for slot := range uint32(count) {
		f.view.Records.Items[slot] = store.Record{ID: int64(slot), Removed: store.Never}
		f.must(f.view.Set(slot, f.row(slot), nil))
	}
	if o.onCodes {
		f.must(f.view.Codes.Refit(&f.view.Store, count, budget))
	}
	f.graph.Degree = o.degree
	f.graph.NSG = o.nsg
	f.builder.Settings = build.Settings{Beam: 40, Seed: 1}
	f.builder.Bind(&f.view, &f.graph, budget)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) row(slot uint32) []float32 { return f.values[slot*dim:][:dim] }

func (f *fixture) admitUpTo(end int) {
	f.view.Live += end - f.view.Count
	f.view.Count = end
}

func (f *fixture) linkInBulk() {
	end := len(f.values) / dim
	f.must(f.builder.LinkAll(end))
	f.admitUpTo(end)
}

func (f *fixture) linkInSmallBatches() {
	random := rand.New(rand.NewPCG(1, 1))
	for count := len(f.values) / dim; f.view.Count < count; {
		end := min(f.view.Count+1+random.IntN(build.SmallBatch), count)
		var batch []uint32
		for slot := f.view.Count; slot < end; slot++ {
			batch = append(batch, uint32(slot))
		}
		f.must(f.builder.LinkOut(batch, nil))
		f.admitUpTo(end)
		f.must(f.builder.LinkIn(batch))
	}
}

// eachWayToLink runs a test with each.
func eachWayToLink(t *testing.T, test func(t *testing.T, link func(*fixture))) {
	t.Run("bulk", func(t *testing.T) { test(t, (*fixture).linkInBulk) })
	t.Run("small batches", func(t *testing.T) { test(t, (*fixture).linkInSmallBatches) })
}

// checkLinks checks that each list leads to other live nodes of its level, and that a breadth-first search reaches them all.
func (f *fixture) checkLinks() {
	f.Helper()
	g := &f.graph
	reached := map[uint32]bool{g.Root: true}
	for queue := []uint32{g.Root}; len(queue) > 0; queue = queue[1:] {
		slot := queue[0]
		for level := range int(g.Nodes.Items[slot].Level) + 1 {
			links := g.Links(level, slot)
			for i, link := range links {
				isNodeOfLevel := f.view.Visible(link) && int(g.Nodes.Items[link].Level) >= level
				if !isNodeOfLevel || link == slot || slices.Contains(links[:i], link) || i >= g.MaxLinks(level) {
					f.Fatalf("node %d has the links %v on level %d", slot, links, level)
				}
			}
		}
		for _, link := range g.Links(0, slot) {
			if !reached[link] {
				reached[link] = true
				queue = append(queue, link)
			}
		}
	}
	if len(reached) != f.view.Live || !reached[g.Entry] {
		f.Fatalf("%d of %d nodes can be reached; the entry point: %v", len(reached), f.view.Live, reached[g.Entry])
	}
}

// checkRecall compares walks on the graph with a search of every live vector in float64.
func (f *fixture) checkRecall(least float64) {
	f.Helper()
	const queries = 20
	var searcher walk.Searcher
	defer searcher.Release()
	recall := 0.0
	for query := range slices.Chunk(sample.Vectors(2, queries, dim), dim) {
		prepared := make([]float32, f.view.Width())
		f.must(f.view.Metric.PrepareQuery(prepared, query))
		answer, err := searcher.Search(&walk.Request{
			Request: vectors.Request{View: &f.view, Query: prepared, K: k, Bound: store.Unbounded, Precision: vectors.Values},
			Options: walk.Options{Graph: &f.graph, Ef: 3 * k, Depth: k},
		})
		f.must(err)
		var found []int64
		for _, hit := range answer.Hits {
			found = append(found, hit.ID)
		}
		truth := sample.Nearest(store.MetricNames[f.view.Metric], f.values, query, f.view.Count)
		truth = slices.DeleteFunc(truth, func(id int64) bool { return !f.view.Visible(uint32(id)) })
		recall += sample.Recall(found, truth[:k]) / queries
	}
	if recall < least {
		f.Errorf("recall is %.3f", recall)
	}
}

func TestWalksFindTheTrueNeighbours(t *testing.T) {
	eachWayToLink(t, func(t *testing.T, link func(*fixture)) {
		for _, o := range []options{
			{degree: 16},
			{degree: 16, onCodes: true},
			{degree: 16, nsg: true},
			{degree: 16, metric: store.Cosine},
			{degree: 16, metric: store.InnerProduct},
		} {
			t.Run(fmt.Sprintf("%+v", o), func(t *testing.T) {
				f := newFixture(t, sample.Vectors(1, rows, dim), o)
				link(f)
				f.checkLinks()
				f.checkRecall(0.95)
			})
		}
	})
}

// hardToReach has far clusters, outliers, and many duplicates of one vector.
func hardToReach() []float32 {
	values := sample.Vectors(1, rows, dim)
	for i := range rows {
		row := values[i*dim:][:dim]
		switch {
		case i%5 == 1:
			copy(row, values)
		case i%50 == 2:
			row[i%dim] = float32(1000 + i)
		default:
			row[i%4] += 300
		}
	}
	return values
}

func TestEveryNodeCanBeReachedWithFewLinks(t *testing.T) {
	eachWayToLink(t, func(t *testing.T, link func(*fixture)) {
		for _, nsg := range []bool{false, true} {
			f := newFixture(t, hardToReach(), options{degree: 4, nsg: nsg, onCodes: true})
			link(f)
			f.checkLinks()
		}
	})
}

func TestTheGraphIsTheSameOnAnyNumberOfThreads(t *testing.T) {
	for _, nsg := range []bool{false, true} {
		one := newFixture(t, hardToReach(), options{degree: 8, nsg: nsg, threads: 1})
		many := newFixture(t, hardToReach(), options{degree: 8, nsg: nsg, threads: 5})
		one.linkInBulk()
		many.linkInBulk()
		for slot := range uint32(rows) {
			want, got := one.graph.Links(0, slot), many.graph.Links(0, slot)
			if !slices.Equal(got, want) {
				t.Fatalf("NSG %v: node %d links to %v on one thread, and to %v on many", nsg, slot, want, got)
			}
		}
	}
}

// All nodes of a first batch are compared directly, so the links that each chooses are known exactly.
func TestANewNodeKeepsTheNeighboursThatNoNearerOneHides(t *testing.T) {
	f := newFixture(t, sample.Vectors(3, 40, dim), options{degree: 32})
	batch := make([]uint32, 40)
	for i := range batch {
		batch[i] = uint32(i)
	}
	f.must(f.builder.LinkOut(batch, nil))
	distance := func(a, b uint32) float64 { return sample.Distance("l2", f.row(a), f.row(b)) }
	for _, slot := range batch {
		var want []uint32
		for _, id := range sample.Nearest("l2", f.values[:slot*dim], f.row(slot), int(slot)) {
			other := uint32(id)
			hides := func(chosen uint32) bool { return distance(chosen, other) < distance(slot, other) }
			if !slices.ContainsFunc(want, hides) {
				want = append(want, other)
			}
		}
		got := f.graph.Links(0, slot)
		if len(want) <= 3 { // So few are followed by shortcuts.
			got = got[:min(len(got), len(want))]
		}
		if !slices.Equal(got, want) {
			t.Errorf("node %d links to %v, want %v", slot, got, want)
		}
	}
}

// removeAndSweep removes the root, the entry point and about half of the other nodes.
func (f *fixture) removeAndSweep() {
	random := rand.New(rand.NewPCG(2, 2))
	f.view.Version++
	for slot := range uint32(f.view.Count) {
		if slot == f.graph.Root || slot == f.graph.Entry || random.IntN(2) == 0 {
			f.view.Records.Items[slot].Removed = f.view.Version
			f.view.Live--
		}
	}
	f.view.Condemn()
	for done := false; !done; {
		var err error
		done, err = f.builder.Sweep(300)
		f.must(err)
	}
	f.view.EndSweep()
}

func TestASweepUnlinksTheRemovedAndKeepsTheRest(t *testing.T) {
	for _, metric := range []store.Metric{store.L2, store.InnerProduct} {
		f := newFixture(t, sample.Vectors(1, rows, dim), options{degree: 16, metric: metric})
		f.linkInSmallBatches()
		f.removeAndSweep()
		f.checkLinks()
		f.checkRecall(0.95)
		for _, seed := range f.graph.Seeds() {
			if !f.view.Visible(seed) {
				t.Errorf("the removed node %d is a seed", seed)
			}
		}
	}
	f := newFixture(t, hardToReach(), options{degree: 4})
	f.linkInSmallBatches()
	f.removeAndSweep()
	f.checkLinks()
}

func TestANodeThatHasLostItsLinksIsRescuedByANeighbour(t *testing.T) {
	f := newFixture(t, sample.Vectors(1, rows, dim), options{degree: 16})
	f.linkInSmallBatches()
	const lost = rows - 1
	for slot := range uint32(rows) {
		links := slices.Clone(f.graph.Links(0, slot))
		f.graph.SetLinks(0, slot, slices.DeleteFunc(links, func(link uint32) bool { return link == lost }))
	}
	f.must(f.builder.FindRescues(f.builder.LinkRescued))
	nearest := sample.Nearest("l2", f.values, f.row(lost), 5)
	linksToLost := func(id int64) bool { return slices.Contains(f.graph.Links(0, uint32(id)), lost) }
	if !slices.ContainsFunc(nearest, linksToLost) {
		t.Errorf("none of %v links to it", nearest)
	}
}
