package core

import (
	"errors"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

// Errors that callers can tell apart with errors.Is.
var (
	ErrInvalid   = engine.ErrInvalid
	ErrUnknownID = errors.New("unknown id")
	ErrTooLarge  = errors.New("the file is larger than allowed")
	ErrNoMemory  = arena.ErrNoMemory
	ErrCancelled = parallel.ErrCancelled
	ErrCorrupt   = indexfile.ErrCorrupt
	ErrPoolFull  = lists.ErrPoolFull
	ErrBusy      = lists.ErrBusy
	ErrPanic     = fault.ErrPanic
	ErrDevice    = fault.ErrDevice
)

// ErrClosed is the ErrInvalid of every call on a closed index.
var ErrClosed = Invalid("the index is closed")

// Invalid makes an ErrInvalid.
func Invalid(format string, args ...any) error { return engine.Invalid(format, args...) }
