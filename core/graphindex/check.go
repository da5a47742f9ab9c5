package graphindex

import (
	"errors"

	"annpar/core/engine"
	"annpar/core/parallel"
)

// Check also verifies the nodes, and that the codes agree with the vectors.
func (g *Index) Check(b *engine.Base) error {
	if err := g.checkTrusted(b, parallel.Budget{Threads: parallel.CPUs}); err != nil {
		return err
	}
	return errors.Join(g.Graph.CheckNodes(b.Count), b.Codes.Check(&b.Store), b.Sketch.Check(&b.Store))
}

// checkTrusted verifies all that walks take on trust.
func (g *Index) checkTrusted(b *engine.Base, budget parallel.Budget) error {
	hasSoundFalloff := g.falloff == 0 || isPlausibleFalloff(g.falloff)
	hasSoundFindings := hasSoundFalloff && g.profileRows >= 0 && g.hasSoundCentre()
	if !hasSoundFindings || !b.Codes.Sound() || !b.Sketch.Sound() {
		return engine.Unsound(errors.New("the grid of the codes, or the profile of the walks, is impossible"))
	}
	return engine.Unsound(g.Graph.CheckLinks(&b.Store, budget))
}
