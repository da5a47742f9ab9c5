package core

import (
	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/store"
)

// Contains writes for each id whether the index has a vector with it.
func (ix *Index) Contains(ids []int64, found []bool) error {
	g, err := ix.pin()
	if err != nil {
		return err
	}
	defer g.Release()
	if err := engine.CheckRoom("found", len(found), len(ids)); err != nil {
		return err
	}
	for row, id := range ids {
		_, found[row] = g.base.Find(id)
	}
	return nil
}

// IDs returns how many ids there are. If they fit in out, it writes them there, in no order.
func (ix *Index) IDs(out []int64) (int, error) {
	g, err := ix.pin()
	if err != nil {
		return 0, err
	}
	defer g.Release()
	b := &g.base
	if b.Live > len(out) {
		return b.Live, nil
	}
	out = out[:0]
	for slot := range uint32(b.Count) {
		if b.Visible(slot) {
			out = append(out, b.Records.Items[slot].ID)
		}
	}
	return b.Live, nil
}

// Get copies the vectors with the given ids to out, in rows of dim.
func (ix *Index) Get(ids []int64, dim int, out []float32) error {
	g, err := ix.pin()
	if err != nil {
		return err
	}
	defer g.Release()
	var buffer store.Buffer
	for row, id := range ids {
		// An unknown id comes first, since an empty index has no dimension to check.
		slot, found := g.base.Find(id)
		if !found {
			return fault.New(ErrUnknownID, "ids has %d, which is not in the index", id)
		}
		if err := g.base.CheckDim("vectors", dim); err != nil {
			return err
		}
		if err := engine.CheckRoom("out", len(out), len(ids)*dim); err != nil {
			return err
		}
		copy(out[row*dim:][:dim], g.base.Values(slot, &buffer))
	}
	return nil
}
