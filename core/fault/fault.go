// Package fault makes errors of some kind, with a message that does not repeat the kind,
// and turns panics into errors.
package fault

import (
	"errors"
	"fmt"
)

type fault struct {
	kind    error
	message string
}

func (f fault) Error() string { return f.message }
func (f fault) Unwrap() error { return f.kind }

// New makes an error that errors.Is takes for kind.
func New(kind error, format string, args ...any) error {
	return fault{kind, fmt.Sprintf(format, args...)}
}

// ErrDevice is the kind of every failure of a GPU or its driver.
var ErrDevice = errors.New("the device cannot be used")
