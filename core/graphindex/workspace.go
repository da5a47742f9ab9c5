package graphindex

import (
	"slices"

	"annpar/core/engine"
	"annpar/core/graphindex/build"
	"annpar/core/graphindex/graph"
)

// A workspace is what a graph's writer keeps from one transaction to the next.
type workspace struct {
	builder build.Builder
	// lazyCopies have to see a node before it changes. Some may have been abandoned.
	lazyCopies []*graph.LazyCopy

	belongsToJob bool
	// rescues are the links that a job has made to mend its copy of the graph, and that the index has yet to get.
	rescues []build.Rescue
}

// NewWorkspace makes one for a new index.
func NewWorkspace() engine.Workspace { return new(workspace) }

func (*workspace) ForJob() engine.Workspace { return &workspace{belongsToJob: true} }

func (w *workspace) Close() { w.builder.Release() }

func (w *workspace) forgetAbandonedCopies() {
	w.lazyCopies = slices.DeleteFunc(w.lazyCopies, (*graph.LazyCopy).IsAbandoned)
}

// builder is the only way to change the draft's links.
func (g *Index) builder(t *engine.Txn) *build.Builder {
	w := t.Workspace.(*workspace)
	w.forgetAbandonedCopies()
	g.Graph.LazyCopies = slices.Clone(w.lazyCopies)
	w.builder.Settings = build.Settings{Beam: max(g.efConstruction, g.Graph.Degree), Seed: t.Base.Seed}
	w.builder.Bind(&t.Base.View, &g.Graph, t.Budget)
	return &w.builder
}
