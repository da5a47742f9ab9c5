package ivfindex

import (
	"errors"
	"math"

	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
)

// New lists cost something however few the vectors, so this many holes are always let be.
const toleratedHoles = 128

var tasks = []engine.Task{
	engine.NewTask(engine.Retraining, (*Index).retrainingIsDue, (*Index).retrain),
	engine.NewTask(engine.Compacting, (*Index).compactionIsDue, (*Index).compactIntoNewLists),
	engine.NewTask(nil, (*Index).tidyingIsDue, (*Index).tidy),
	engine.Rehash,
	engine.NewTask(engine.SpotChecking, (*Index).spotCheckIsDue, (*Index).spotCheck),
	engine.NewTask(engine.Calibrating, (*Index).calibrationIsDue, (*Index).Calibrate),
	engine.NewTask(engine.Calibrating, (*Index).profileIsDue, (*Index).Calibrate),
}

// Tasks are the upkeep of inverted lists.
func (*Index) Tasks() []engine.Task { return tasks }

func (x *Index) tidyingIsDue(*engine.Txn) bool { return x.Lists.Ready() }

func (*Index) spotCheckIsDue(t *engine.Txn) bool { return t.Base.SpotCheckIsDue() }

func (*Index) calibrationIsDue(t *engine.Txn) bool { return t.Base.CalibrationIsDue() }

func (*Index) profileIsDue(t *engine.Txn) bool { return t.Base.LacksProfile() }

func (x *Index) compactionIsDue(t *engine.Txn) bool {
	b := t.Base
	if !b.IsWasteful(0) {
		return false
	}
	listCount := x.Lists.Model.ListCount
	return b.Count-b.Live > max(toleratedHoles, listCount) && x.Lists.HasRoomFor(b.Live, listCount)
}

func (x *Index) compactIntoNewLists(t *engine.Txn) error {
	return x.rebuildLists(t, rebuilding{end: t.Base.Count, compact: true})
}

// Compact works within the lists if the pool cannot hold them twice. The slots then stay.
func (x *Index) Compact(t *engine.Txn) error {
	b := t.Base
	if b.Live == 0 || x.Lists.HasRoomFor(b.Live, x.Lists.Model.ListCount) {
		err := x.compactIntoNewLists(t)
		if !errors.Is(err, lists.ErrPoolFull) {
			return err
		}
	}
	if err := x.squeeze(t, math.MaxInt64); err != nil {
		return err
	}
	b.Calibration.Expire()
	t.Publish()
	return nil
}

// AfterWrite tells the caller when the pool has become 90% full. It does so again once that has been below 80%.
func (x *Index) AfterWrite(t *engine.Txn) {
	usage, w := x.Lists.Usage, workspaceOf(t)
	switch {
	case usage.Alarming() && !w.alarmed && t.Budget.Progress != nil:
		t.Budget.Alarm = 1
		w.alarmed = true
	case 10*usage.Used < 8*usage.Capacity:
		w.alarmed = false
	}
}
