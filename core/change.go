package core

import (
	"math"

	"annpar/core/engine"
	"annpar/core/parallel"
)

// largeWrite stands for the rows of a call that may change everything.
const largeWrite = math.MaxInt32

// WriteOptions say how a change may run. The zero value takes all cores, and cannot be cancelled.
type WriteOptions struct {
	Threads  int // an upper limit; 0 is all
	Progress *Progress
}

func (o WriteOptions) budget() parallel.Budget {
	return parallel.Budget{Threads: engine.AllowedThreads(o.Threads), Progress: o.Progress}
}

// Remove hides the vectors with the given ids, all at once, and returns how many there were.
func (ix *Index) Remove(ids []int64, options WriteOptions) (removed int, err error) {
	err = ix.write(len(ids), options, func(t *engine.Txn) (err error) {
		removed, err = t.Remove(ids)
		return err
	})
	return removed, err
}

// Tune keeps up to 1,024 of some queries of dim values, in place of any earlier ones. From now on recall holds for queries like them, too.
func (ix *Index) Tune(queries []float32, dim int, options WriteOptions) error {
	return ix.write(largeWrite, options, func(t *engine.Txn) error { return t.Tune(queries, dim) })
}

// Compact gives back the space of removed vectors, restores the fastest layout, and leaves no upkeep pending.
func (ix *Index) Compact(options WriteOptions) error {
	return ix.write(largeWrite, options, func(t *engine.Txn) error {
		if t.Base.Count == 0 {
			return nil
		}
		return t.Kind.Compact(t)
	})
}

// KeepUp does what a brief or cancelled write has left of its upkeep, or what lacked memory. It is never brief.
// It does not bring a job's deadline forward.
func (ix *Index) KeepUp(options WriteOptions) error {
	if progress := options.Progress; progress != nil {
		brief := progress.Brief
		progress.Brief = 0
		defer func() { progress.Brief = brief }()
	}
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	return w.guard(options, func() error {
		ix.upkeep.endWaits()
		return w.keepUp()
	})
}
