package parallel

import "sync"

// Idle is a stack of working memory, so that a loop of searches gets the same, cached,
// memory each time. A sync.Pool would drop its items without unmapping them.
type Idle[T any] struct {
	Most  int        // how many items it keeps
	lock  sync.Mutex // guards items
	items []*T
}

// Take returns the item that was kept last, or a new one.
func (s *Idle[T]) Take() *T {
	s.lock.Lock()
	defer s.lock.Unlock()
	last := len(s.items) - 1
	if last < 0 {
		return new(T)
	}
	item := s.items[last]
	s.items = s.items[:last]
	return item
}

// Keep puts an item on the stack, and reports false if there is no room for it.
func (s *Idle[T]) Keep(item *T) bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	keep := len(s.items) < s.Most
	if keep {
		s.items = append(s.items, item)
	}
	return keep
}
