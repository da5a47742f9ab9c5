package engine

import (
	"errors"

	"annpar/core/fault"
	"annpar/core/store"
)

// ErrInvalid is the kind of every error in a caller's arguments.
var ErrInvalid = errors.New("invalid argument")

// Invalid makes an ErrInvalid.
func Invalid(format string, args ...any) error {
	return fault.New(ErrInvalid, format, args...)
}

// A Range is a value with its name and its limits, which are included.
type Range struct {
	Name                   string
	Value, Lowest, Highest int
}

// InRange makes a Range.
func InRange(name string, value, lowest, highest int) Range {
	return Range{name, value, lowest, highest}
}

// CheckRanges refuses the first value that lies outside its limits.
func CheckRanges(ranges ...Range) error {
	for _, r := range ranges {
		if r.Value < r.Lowest || r.Value > r.Highest {
			return Invalid("%s is %d; expected %d to %d", r.Name, r.Value, r.Lowest, r.Highest)
		}
	}
	return nil
}

// CheckSpace refuses a dimension or a metric that no index can have. A dimension of 0 is one that is not known yet.
func CheckSpace(dim int, metric store.Metric) error {
	if dim != 0 {
		if err := CheckRanges(InRange("dim", dim, 1, store.MaxDim)); err != nil {
			return err
		}
	}
	return CheckRanges(InRange("metric", int(metric), 0, len(store.MetricNames)-1))
}

// CheckDim refuses rows, which have a name, unless they have the index's dimension.
func (b *Base) CheckDim(name string, dim int) error {
	if b.Dim == 0 {
		return CheckRanges(InRange("the dimension of "+name, dim, 1, store.MaxDim))
	}
	if dim != b.Dim {
		return Invalid("%s have %d dimensions; expected %d, as the index has", name, dim, b.Dim)
	}
	return nil
}

// CheckRoom refuses a buffer, which has a name, if it is shorter than needed.
func CheckRoom(name string, length, needed int) error {
	if length < needed {
		return Invalid("%s has room for %d values; expected at least %d", name, length, needed)
	}
	return nil
}

// BadQuery says what is wrong with the query that has a number.
func BadQuery(row int, cause error) error { return Invalid("queries row %d %v", row, cause) }

// CheckQueries refuses the first query that cannot be searched for. They are numbered from firstRow.
func CheckQueries(metric store.Metric, queries []float32, dim, firstRow int) error {
	if len(queries)%dim != 0 {
		return errPartOfARow(len(queries), dim)
	}
	padded := make([]float32, store.PaddedWidth(dim))
	for row := range len(queries) / dim {
		if err := metric.PrepareQuery(padded, queries[row*dim:][:dim]); err != nil {
			return BadQuery(firstRow+row, err)
		}
	}
	return nil
}

func errPartOfARow(values, dim int) error {
	return Invalid("queries have %d values; expected whole rows of %d", values, dim)
}
