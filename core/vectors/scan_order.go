package vectors

// Where rows lie in order of time or topic, a scan from first to last meets ever better ones, and has to
// keep each for a while. So it takes stretches of rows from all over, which gives it a tight bound early.
const (
	// These are neighbours in the Fibonacci sequence, so the steps reach every stretch, and spread evenly.
	stretches, stretchStep = 233, 144
	// A stretch has a multiple of so many places, which keeps the blocks of a scan full.
	stretchUnit = 64
)

// A scanOrder is a permutation of the places of an extent.
type scanOrder struct{ extent, stretch int }

func newScanOrder(extent int) scanOrder {
	return scanOrder{extent: extent, stretch: extent / stretches / stretchUnit * stretchUnit}
}

// at returns the i-th place to take, and how many follow in a row from there, itself included.
func (o scanOrder) at(i int) (place, run int) {
	if i >= stretches*o.stretch { // The rest comes last.
		return i, o.extent - i
	}
	turn, offset := i/o.stretch, i%o.stretch
	return turn*stretchStep%stretches*o.stretch + offset, o.stretch - offset
}
