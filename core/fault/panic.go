package fault

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
)

// ErrPanic is wrapped by every error that Guard has made of a panic.
var ErrPanic = errors.New("internal error")

var panics atomic.Uint64

// Panics counts those that Guard has caught. When it rises, pooled working memory may have been left in any state.
func Panics() uint64 { return panics.Load() }

// Guard runs work, and returns a panic as an error that shows its stack. A read of a
// mapped file that has been truncated is such a panic too, and would otherwise be fatal.
func Guard(work func() error) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(previous)
		cause := recover()
		if cause != nil {
			panics.Add(1)
			err = fmt.Errorf("%w: %v%s", ErrPanic, cause, panickingStack())
		}
	}()
	return work()
}

// panickingStack has a line for each frame, and is short enough for a message of the C API.
func panickingStack() string {
	const ownFrames = 3 // runtime.Callers, this function and Guard's deferred one
	var callers [32]uintptr
	count := runtime.Callers(ownFrames, callers[:])
	frames := runtime.CallersFrames(callers[:count])
	var stack strings.Builder
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") {
			fmt.Fprintf(&stack, "\n  %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return stack.String()
}
