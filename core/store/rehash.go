package store

// A Rehash fills a store's next table of ids bit by bit, between writes.
type Rehash struct {
	table  IDTable
	cursor int    // the slots below this one are in the table
	layout uint64 // the store's, when the table was begun
}

// HasBegun reports whether there is a table that is partly filled.
func (r *Rehash) HasBegun() bool { return len(r.table.Cells.Items) > 0 }

// Advance enters the next slots, up to the given number. After the last slot it
// gives the store the new table, which has room for at least more further ids.
func (r *Rehash) Advance(s *Store, slots, more int) (isDone bool, err error) {
	if !r.HasBegun() || r.layout != s.layout {
		r.Abandon()
		r.layout = s.layout
		r.table, err = NewIDTable(s.Live + more)
		if err != nil {
			return false, err
		}
	}
	end := min(r.cursor+slots, s.Count)
	// This cannot fail: the store has no id twice, and nothing can cancel it.
	_, _ = r.table.fillFrom(r.cursor, s.Records.Items[:end], nil)
	r.cursor = end
	if end < s.Count {
		return false, nil
	}
	s.IDs, r.table = r.table, s.IDs
	r.Abandon()
	return true, nil
}

// Insert enters a slot that Advance has already passed. Call it after each Insert into the store's own table.
func (r *Rehash) Insert(s *Store, slot uint32) {
	if int(slot) < r.cursor && r.layout == s.layout {
		r.table.Insert(slot, s.Records.Items, 0)
	}
}

// Abandon frees the table.
func (r *Rehash) Abandon() {
	r.table.Cells.Release()
	*r = Rehash{}
}
