package graph_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/parallel"
	"annpar/core/store"
)

// There are enough nodes for several blocks of a lazy copy.
const count, degree = 2000, 6

var budget = parallel.Budget{Threads: 2}

// A list is one node's on one level.
type list struct {
	level int
	slot  uint32
}

// A model has the links that a graph should have.
type model map[list][]uint32

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// levelOf puts every 10th slot on level 1, and every 100th on level 2.
func levelOf(slot uint32) int {
	switch {
	case slot%100 == 0:
		return 2
	case slot%10 == 0:
		return 1
	}
	return 0
}

// anchorsOf makes the anchors a binary tree under slot 0.
func anchorsOf(slot uint32) (children []uint32) {
	for child := 2*slot + 1; child <= 2*slot+2 && child < count; child++ {
		children = append(children, child)
	}
	return children
}

// randomLinks are sound ones for a list.
func randomLinks(random *rand.Rand, g *graph.Graph, l list) (links []uint32) {
	if l.level == 0 {
		links = anchorsOf(l.slot)
	}
	spacing := []int{1, 10, 100}[l.level]
	for range random.IntN(g.MaxLinks(l.level) - len(links) + 1) {
		link := uint32(random.IntN(count/spacing) * spacing)
		if link != l.slot && !slices.Contains(links, link) {
			links = append(links, link)
		}
	}
	return links
}

// randomGraph is a sound one, which has been extended twice.
func randomGraph(t *testing.T, random *rand.Rand) (*graph.Graph, model) {
	g := &graph.Graph{Shape: graph.Shape{Degree: degree, Levels: 3, Entry: 100}}
	t.Cleanup(g.Release)
	g.SeedCount = copy(g.SeedSlots[:], []uint32{7, 1500})
	must(t, g.Extend(0, count/3, levelOf))
	must(t, g.Extend(count/3, count, levelOf))
	m := model{}
	for slot := range uint32(count) {
		g.Edit(slot).Anchored = uint8(len(anchorsOf(slot)))
		for level := range levelOf(slot) + 1 {
			l := list{level, slot}
			m[l] = randomLinks(random, g, l)
			g.InitLinks(level, slot, m[l])
		}
	}
	return g, m
}

// change gives some random lists new links.
func (m model) change(random *rand.Rand, g *graph.Graph, lists int) {
	for range lists {
		slot := uint32(random.IntN(count))
		l := list{random.IntN(levelOf(slot) + 1), slot}
		m[l] = randomLinks(random, g, l)
		g.SetLinks(l.level, slot, m[l])
	}
}

func (m model) check(t *testing.T, g *graph.Graph) {
	t.Helper()
	for l, want := range m {
		if got := g.Links(l.level, l.slot); !slices.Equal(got, want) {
			t.Fatalf("list %+v is %v, want %v", l, got, want)
		}
	}
}

func TestEachListKeepsItsOwnLinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	g, m := randomGraph(t, random)
	m.check(t, g)
	m.change(random, g, 3*count)
	m.check(t, g)
}

func TestChangesToADetachedGraphReachNoOther(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	g, before := randomGraph(t, random)
	detached := *g
	arena.RetainAll(detached.Arrays())
	defer detached.Release()
	must(t, detached.Detach())
	after := maps.Clone(before)
	after.change(random, &detached, 3*count)
	before.check(t, g)
	after.check(t, &detached)
}

func TestALazyCopyIsTheGraphAsItWas(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	g, m := randomGraph(t, random)
	var models []model
	for _, changes := range []int{3, count, 0} {
		lazy, err := graph.NewLazyCopy(g, count)
		must(t, err)
		defer lazy.Abandon()
		g.LazyCopies = append(g.LazyCopies, lazy)
		models = append(models, maps.Clone(m))
		g.Edit(uint32(len(models))).Crowded = true
		m.change(random, g, changes)
	}

	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { m.change(random, g, 3*count) })
	for i, lazy := range g.LazyCopies {
		finished, err := lazy.Finish(nil)
		must(t, err)
		defer finished.Release()
		models[i].check(t, &finished)
		if finished.Nodes.Items[i+1].Crowded {
			t.Errorf("copy %d has a later change to a node", i)
		}
	}
}

func TestAWriterPassesOverAnAbandonedCopy(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	g, m := randomGraph(t, random)
	lazy, err := graph.NewLazyCopy(g, count)
	must(t, err)
	g.LazyCopies = []*graph.LazyCopy{lazy}
	lazy.Abandon()
	m.change(random, g, count)
	m.check(t, g)
	if !lazy.IsAbandoned() {
		t.Error("the copy does not say that it is abandoned")
	}
}

func TestGatherRenumbersEveryLinkAndStart(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	from, m := randomGraph(t, random)
	var order []uint32
	numbers := map[uint32]uint32{}
	for slot, source := range random.Perm(count) {
		order = append(order, uint32(source))
		numbers[uint32(source)] = uint32(slot)
	}
	renumbered := func(slots ...uint32) (result []uint32) {
		for _, slot := range slots {
			result = append(result, numbers[slot])
		}
		return result
	}
	want := model{}
	for l, links := range m {
		want[list{l.level, numbers[l.slot]}] = renumbered(links...)
	}

	var g graph.Graph
	defer g.Release()
	must(t, g.Gather(from, count, order, budget))
	want.check(t, &g)
	starts := append([]uint32{g.Entry, g.Root}, g.Seeds()...)
	if !slices.Equal(starts, renumbered(100, 0, 7, 1500)) {
		t.Errorf("walks start at %v", starts)
	}
	must(t, check(t, &g))
}

// check runs the graph's own checks, over a store in which every slot is live.
func check(t *testing.T, g *graph.Graph) error {
	var s store.Store
	defer s.Records.Release()
	must(t, s.Records.Grow(count))
	for slot := range count {
		s.Records.Items[slot].Removed = store.Never
	}
	s.Count, s.Live = count, count
	if err := g.CheckNodes(count); err != nil {
		return err
	}
	return g.CheckLinks(&s, budget)
}

func TestTheChecksFindEachKindOfDamage(t *testing.T) {
	const leaf = count - 10 // It lies on level 1, and anchors nothing.
	for _, c := range []struct {
		name, want string
		damage     func(g *graph.Graph)
	}{
		{"a stray upper row", "is impossible", func(g *graph.Graph) { g.Edit(leaf).UpperRow++ }},
		{"too many anchors", "is impossible", func(g *graph.Graph) { g.Edit(5).Anchored = degree }},
		{"an NSG with levels", "is impossible", func(g *graph.Graph) { g.NSG = true }},
		{"a stray seed", "is no node", func(g *graph.Graph) { g.SeedSlots[1] = count }},
		{"a low entry point", "top level", func(g *graph.Graph) { g.Entry = leaf }},
		{"a stray link", "impossible links", func(g *graph.Graph) { g.SetLinks(0, leaf, []uint32{count}) }},
		{"a link to itself", "impossible links", func(g *graph.Graph) { g.SetLinks(0, leaf, []uint32{leaf}) }},
		{"a repeated link", "impossible links", func(g *graph.Graph) { g.SetLinks(0, leaf, []uint32{3, 4, 3}) }},
		{"a link off its level", "impossible links", func(g *graph.Graph) { g.SetLinks(1, leaf, []uint32{3}) }},
		{"too many links", "impossible links", func(g *graph.Graph) { g.SetLinks(1, leaf, []uint32{10, 20, 30, 40}) }},
		{"fewer links than anchors", "impossible links", func(g *graph.Graph) { g.SetLinks(0, 5, []uint32{11}) }},
		{"a lost anchor", "not anchored", func(g *graph.Graph) { g.Edit(5).Anchored-- }},
		{"a second anchor", "anchored twice", func(g *graph.Graph) { g.SetLinks(0, 5, []uint32{11, 13}) }},
	} {
		g, _ := randomGraph(t, rand.New(rand.NewPCG(6, 6)))
		must(t, check(t, g))
		c.damage(g)
		if err := check(t, g); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v", c.name, err)
		}
	}
}
