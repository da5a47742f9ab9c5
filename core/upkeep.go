package core

import "errors"

// An index compacts itself when its holes are this fraction of its vectors.
const wasteDivisor = 5

func (w *writer) wasteful(incoming int) bool { return w.Count-w.Live > (w.Live+incoming)/wasteDivisor }

// Compact gives back the space of removed vectors, and restores the fastest layout.
func (ix *Index) Compact(options WriteOptions) error {
	return ix.write(options, func(w *writer) error {
		if w.Count == 0 {
			return nil
		}
		return w.structure().compact(w)
	})
}

// KeepUp does the upkeep that a brief or cancelled call has left.
func (ix *Index) KeepUp(options WriteOptions) error {
	return ix.write(options, func(*writer) error { return nil })
}

type chore struct {
	due  func(*writer) bool
	do   func(*writer) error
	long bool // a brief call puts it off
}

const maxChores = 8

// keepUp does what has fallen due after a change. The change itself has
// succeeded, so what there is no memory for is left to a much later write.
func (w *writer) keepUp() error {
	for i, chore := range w.structure().chores() {
		if w.budget.HasPutOff() || w.Write < w.index.retryAt[i] || !chore.due(w) || chore.long && w.budget.Postpones() {
			continue
		}
		if err := chore.do(w); errors.Is(err, ErrNoMemory) || errors.Is(err, ErrPoolFull) {
			w.discard()
			w.index.retryAt[i] = w.Write + uint64(w.Live/32)
		} else if err != nil {
			return err
		}
	}
	return nil
}
