"""Loads the Go library on first use, anew after a fork, and turns its statuses into exceptions."""

import os
import threading
from functools import partial
from typing import Any, NoReturn

from annpar import _exit
from annpar._errors import BusyError, CorruptIndexError, DeviceError, Error, PoolFullError
from annpar._native import header, loader, threads
from annpar._native._ffi import ffi

_SYSTEM_STATUS = header.constant("ANNPAR_SYSTEM")
_EXCEPTIONS: dict[int, type[Exception]] = {
    header.constant("ANNPAR_INVALID"): ValueError,
    header.constant("ANNPAR_UNKNOWN_ID"): KeyError,
    header.constant("ANNPAR_NO_MEMORY"): MemoryError,
    header.constant("ANNPAR_CORRUPT"): CorruptIndexError,
    header.constant("ANNPAR_DEVICE"): DeviceError,
    header.constant("ANNPAR_BUSY"): BusyError,
    header.constant("ANNPAR_POOL_FULL"): PoolFullError,
}


class _Message(threading.local):
    """Each thread's own buffer, to which a failed call writes its cause."""

    def __init__(self) -> None:
        self.buffer = ffi.new("char[]", header.MESSAGE_BYTES)


class Library:
    """One loaded copy of the library. `c` has the functions of annpar.h."""

    def __init__(self) -> None:
        self.c: Any = loader.load()
        self.message = _Message()
        # A fork leaves Go's threads behind, so a call to an inherited copy would hang.
        self.inherited = False
        os.register_at_fork(after_in_child=partial(setattr, self, "inherited", True))
        self.c.annpar_close(0)  # Any call waits until Go's runtime has started.

    def call(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter is the message buffer, and raise if it fails."""
        result: int = getattr(self.c, function)(*arguments, self.message.buffer)
        if result < 0:
            self.fail(result)
        return result

    def fail(self, status: int) -> NoReturn:
        """Raise the exception for the status that this thread's last call has returned."""
        if status < _SYSTEM_STATUS:
            errno = _SYSTEM_STATUS - status
            raise OSError(errno, os.strerror(errno))
        exception = _EXCEPTIONS.get(status, Error)
        raise exception(header.text_of(self.message.buffer))


# It guards `_current` and the adoption of indexes, and is held through a fork.
lock = threads.RLock()
_current: Library | None = None


def library() -> Library:
    """This process's own copy of the library."""
    global _current
    with lock:
        if _current is None or _current.inherited:
            _current = Library()
        return _current


class Handle:
    """Owns an object in the library, and frees it when it is collected.

    The call that makes the object writes its number to `out`, so no interrupt can lose it.
    """

    def __init__(self) -> None:
        self.library = library()
        self.out = owning_pointer(self.library)


def owning_pointer(native: Library) -> Any:
    # The finalizer is a C function, because a __del__ would swallow Ctrl-C.
    return ffi.gc(ffi.new("uint64_t *"), native.c.annpar_release)


def _halt_upkeep() -> None:
    if _current is not None and not _current.inherited:
        _current.c.annpar_halt_upkeep()


_exit.handlers.insert(0, _halt_upkeep)  # It runs last, since the other handlers may write.

# The hooks are not Python functions, because a signal could cut those short.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
