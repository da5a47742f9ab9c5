package lists

import "annpar/core/arena"

// A buffer is a slice that grows outside the Go heap, so that a lack of memory is an error and not a crash.
// Its user reserves room, and then appends to items.
type buffer[T any] struct {
	items  []T
	memory arena.Array[T]
}

// reserve makes room to append some more items.
func (b *buffer[T]) reserve(more int) error {
	const leastRoom = 512
	if len(b.items)+more <= cap(b.items) {
		return nil
	}
	err := b.memory.Grow(max(2*len(b.items)+more, leastRoom))
	b.items = b.memory.Items[:len(b.items)]
	return err
}

// dropFirst removes n items from the front, and keeps their room.
func (b *buffer[T]) dropFirst(n int) {
	kept := copy(b.items, b.items[n:])
	b.items = b.items[:kept]
}

func (b *buffer[T]) clear() { b.items = b.items[:0] }

func (b *buffer[T]) release() {
	b.memory.Release()
	b.items = nil
}
