package graphindex

import (
	"annpar/core/engine"
	"annpar/core/graphindex/graph"
	"annpar/core/parallel"
)

// BecomeSnapshot changes nothing. A removed node stays in use until a sweep has unlinked it.
func (*Index) BecomeSnapshot(b *engine.Base) (vacantBy uint64) { return b.Freed }

// Isolate starts a copy of the links.
func (g *Index) Isolate(b *engine.Base, writer engine.Workspace) (engine.LazyCopy, error) {
	links, err := graph.NewLazyCopy(&g.Graph, b.Count)
	if err != nil {
		return nil, err
	}
	w := writer.(*workspace)
	w.forgetAbandonedCopies()
	w.lazyCopies = append(w.lazyCopies, links)
	return linksCopy{links, g}, nil
}

// A linksCopy becomes the graph of a snapshot.
type linksCopy struct {
	*graph.LazyCopy
	snapshot *Index
}

func (c linksCopy) Finish(progress *parallel.Progress) error {
	own, err := c.LazyCopy.Finish(progress)
	if err != nil {
		return err
	}
	c.snapshot.Graph.Release()
	c.snapshot.Graph = own
	return nil
}

// CatchUp makes some of the links with which a job has mended its own graph.
func (g *Index) CatchUp(t *engine.Txn, job engine.Workspace, limit int) (isDone bool) {
	w := job.(*workspace)
	count := min(limit, len(w.rescues))
	g.linkRescued(t, w.rescues[:count])
	w.rescues = w.rescues[count:]
	return len(w.rescues) == 0
}

// TakeFindings also takes the entry point, if the job has moved that.
func (g *Index) TakeFindings(b *engine.Base, before, after engine.Kind) {
	found := after.(*Index)
	entry := found.Graph.Entry
	if entry != before.(*Index).Graph.Entry && b.Visible(entry) {
		g.Graph.Entry = entry
	}
	g.findings, found.findings = found.findings, g.findings
}
