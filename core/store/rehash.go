package store

// A Rehash fills a store's next table of ids bit by bit, between writes.
type Rehash struct {
	table  IDTable
	cursor int // the slots below are in it
	layout uint64
}

// HasBegun reports whether there is a table that is partly filled.
func (r *Rehash) HasBegun() bool { return len(r.table.Cells.Items) > 0 }

// Advance enters up to some more slots. After the last, it gives the store the new table, which has room for more ids.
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
	// The store has no id twice.
	_, _ = r.table.fillFrom(r.cursor, s.Records.Items[:end], nil)
	r.cursor = end
	if end < s.Count {
		return false, nil
	}
	s.IDs, r.table = r.table, s.IDs
	r.Abandon()
	return true, nil
}

// Insert follows IDTable.Insert on the store's own table.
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
