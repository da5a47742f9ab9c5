package graphindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
)

// A walkMemory is what one thread needs to walk.
type walkMemory struct {
	searcher walk.Searcher
	query    arena.Array[float32] // prepared and padded
	// These are for the mean of a walk's best candidates.
	mean, row, residual store.Buffer
}

var walkPool = engine.NewScratchPool(func(m *walkMemory) {
	m.searcher.Release()
	m.query.Release()
})

// paddedQuery is room for a query to a base.
func (m *walkMemory) paddedQuery(b *engine.Base) ([]float32, error) {
	if err := m.query.Reserve(b.Width()); err != nil {
		return nil, err
	}
	return m.query.Items[:b.Width()], nil
}
