package core

import (
	"errors"

	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

// Errors that callers can tell apart with errors.Is.
var (
	ErrInvalid   = errors.New("invalid argument")
	ErrUnknownID = errors.New("unknown id")
	ErrNoMemory  = arena.ErrNoMemory
	ErrCancelled = parallel.ErrCancelled
	ErrCorrupt   = indexfile.ErrCorrupt
	ErrPoolFull  = lists.ErrPoolFull
	ErrBusy      = lists.ErrBusy
	ErrPanic     = fault.ErrPanic
	ErrDevice    = lists.ErrDevice
)

// Invalid makes an ErrInvalid.
func Invalid(format string, args ...any) error {
	return fault.New(ErrInvalid, format, args...)
}

// ErrClosed is the ErrInvalid of every call on a closed index.
var ErrClosed = Invalid("the index is closed")

func checkRange(name string, value, lowest, highest int) error {
	if value < lowest || value > highest {
		return Invalid("%s is %d; expected %d to %d", name, value, lowest, highest)
	}
	return nil
}
