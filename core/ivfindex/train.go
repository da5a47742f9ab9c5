package ivfindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// trainingRows are the slots of a store from start to end that are not removed, and that among allows if it is set.
type trainingRows struct {
	store      *store.Store
	start, end int
	among      func(slot uint32) bool
}

func (r *trainingRows) has(slot uint32) bool {
	return r.store.Records.Items[slot].Removed == store.Never && (r.among == nil || r.among(slot))
}

// A trainedModel is what a training has made of some rows.
type trainedModel struct {
	model     *lists.Model
	imbalance float64
	rows      int
}

// isHeldOut reports whether training passes over the vector with an id. Only such vectors are fair samples of new queries.
func isHeldOut(id int64) bool { return store.Mix(uint64(id))%8 == 0 }

// train completes a training with some rows, and runs it.
func train(t *engine.Txn, rows trainingRows, training lists.Training) (trained trainedModel, err error) {
	var slots arena.Array[uint32]
	defer slots.Release()
	if err := slots.Reserve(rows.end); err != nil {
		return trained, err
	}
	// The sample fills the slots from the front, and those that are held out from the back.
	front, back := 0, rows.end
	for slot := uint32(rows.start); slot < uint32(rows.end); slot++ {
		switch {
		case !rows.has(slot):
		case isHeldOut(rows.store.Records.Items[slot].ID):
			back--
			slots.Items[back] = slot
		default:
			slots.Items[front] = slot
			front++
		}
	}
	training.Vectors = &rows.store.Vectors
	training.Seed = t.Base.Seed
	training.Sample = slots.Items[:front]
	training.HeldOut = slots.Items[back:]
	trained.rows = len(training.Sample) + len(training.HeldOut)
	if len(training.Sample) < training.ListCount {
		training.Sample = append(training.Sample, training.HeldOut...)
		training.HeldOut = nil
	}
	trained.model, trained.imbalance, err = lists.Train(workspaceOf(t).device, training, t.Budget)
	return trained, err
}
