package graphindex

import (
	"annpar/core/engine"
	"annpar/core/graphindex/build"
)

var tasks = []engine.Task{
	engine.NewTask(engine.Compacting, (*Index).compactionIsDue, (*Index).Compact),
	// This comes first among the short ones, since it may be put off, and none may then be done twice.
	engine.NewTask(nil, (*Index).refitIsUrgent, (*Index).refitAtOnce),
	engine.NewTask(nil, (*Index).sweepIsDue, (*Index).sweep),
	engine.NewTask(engine.Refitting, (*Index).refitIsDue, (*Index).refit),
	engine.Rehash,
	engine.NewTask(engine.SpotChecking, (*Index).spotCheckIsDue, (*Index).spotCheck),
	engine.NewTask(engine.Calibrating, (*Index).calibrationIsDue, (*Index).mendAndCalibrate),
	engine.NewTask(engine.Calibrating, (*Index).profileIsDue, (*Index).measureProfile),
}

// Tasks are the upkeep of a graph.
func (*Index) Tasks() []engine.Task { return tasks }

func (*Index) compactionIsDue(t *engine.Txn) bool { return t.Base.IsWasteful(0) }

func (*Index) calibrationIsDue(t *engine.Txn) bool { return t.Base.CalibrationIsDue() }

func (g *Index) profileIsDue(t *engine.Txn) bool { return g.lacksProfile(t.Base) }

func (g *Index) spotCheckIsDue(t *engine.Txn) bool {
	return t.Base.SpotCheckIsDue() && !g.lacksProfile(t.Base)
}

// mendAndCalibrate first moves an NSG's entry point to the middle, and links the nodes that walks do not find.
func (g *Index) mendAndCalibrate(t *engine.Txn) error {
	if err := g.builder(t).Centre(t.Base.Count); err != nil {
		return err
	}
	w := t.Workspace.(*workspace)
	err := g.builder(t).FindRescues(func(found []build.Rescue) {
		g.linkRescued(t, found)
		if w.belongsToJob {
			w.rescues = append(w.rescues, found...)
		}
	})
	if err != nil {
		return err
	}
	return g.Calibrate(t)
}

func (g *Index) linkRescued(t *engine.Txn, rescues []build.Rescue) {
	if len(rescues) > 0 {
		engine.Unforked(func() { g.builder(t).LinkRescued(rescues) })
	}
}
