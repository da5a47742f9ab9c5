package lists

import "annpar/core/arena"

// A buffer is a slice that grows outside the Go heap.
type buffer[T any] struct {
	items  []T
	memory arena.Array[T]
}

// reserve makes room to append some more items.
func (b *buffer[T]) reserve(more int) error {
	if len(b.items)+more <= cap(b.items) {
		return nil
	}
	err := b.memory.Grow(max(2*len(b.items)+more, 512))
	b.items = b.memory.Items[:len(b.items)]
	return err
}

func (b *buffer[T]) release() {
	b.memory.Release()
	b.items = nil
}
