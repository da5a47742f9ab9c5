"""Loads the Go library on first use, anew after a fork, and turns its statuses into exceptions."""

import os
import threading
from functools import partial
from typing import Any, NoReturn

from annpar import _exit
from annpar._errors import BusyError, CorruptIndexError, DeviceError, Error, PoolFullError
from annpar._native import loader as _loader
from annpar._native import threads as _threads
from annpar._native._ffi import ffi
from annpar._native.save_order import SaveOrder

FLOATS = ffi.typeof("float[]")
INT64S = ffi.typeof("int64_t[]")


class _Message(threading.local):
    def __init__(self, size: int) -> None:
        self.buffer = ffi.new("char[]", size)


class Library:
    """One loaded copy of the library. `c` has the functions of annpar.h."""

    def __init__(self) -> None:
        self.c: Any = _loader.load()
        self.message = _Message(self.c.ANNPAR_MESSAGE_BYTES)
        self.inherited = False  # a fork has left its threads behind, so a call would hang
        os.register_at_fork(after_in_child=partial(setattr, self, "inherited", True))
        self.c.annpar_close(0)  # any call waits until the runtime has started

    def call(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter is the message buffer."""
        result: int = getattr(self.c, function)(*arguments, self.message.buffer)
        if result < 0:
            self.fail(result)
        return result

    def fail(self, status: int) -> NoReturn:
        if (errno := self.c.ANNPAR_SYSTEM - status) > 0:
            raise OSError(errno, os.strerror(errno))
        kinds = {
            self.c.ANNPAR_INVALID: ValueError,
            self.c.ANNPAR_UNKNOWN_ID: KeyError,
            self.c.ANNPAR_NO_MEMORY: MemoryError,
            self.c.ANNPAR_CORRUPT: CorruptIndexError,
            self.c.ANNPAR_DEVICE: DeviceError,
            self.c.ANNPAR_BUSY: BusyError,
            self.c.ANNPAR_POOL_FULL: PoolFullError,
        }
        raise kinds.get(status, Error)(ffi.string(self.message.buffer).decode(errors="replace"))


class Handle:
    """Owns an object in the library. A call fills `out`, so no interrupt can lose the object."""

    def __init__(self) -> None:
        self.library = library()
        self.out = _owner(self.library)


def _owner(native: Library) -> Any:
    # The finalizer is C. In a __del__, Ctrl-C would be swallowed.
    return ffi.gc(ffi.new("uint64_t *"), native.c.annpar_release)


class IndexHandle(Handle):
    """An index, which a forked child adopts on first use."""

    def __init__(self) -> None:
        super().__init__()
        self.number = 0
        self.paths: set[str] = set()
        self._adopter = self.library
        self._address = ffi.new("uintptr_t *")
        # The library has its own lock, but Ctrl-C cannot end a wait for that one.
        self.writing = threading.RLock()
        self.saves = SaveOrder()

    def opened(self) -> "IndexHandle":
        self.library.call("annpar_address", self.out[0], self._address)
        self.number = self.out[0]
        return self

    def here(self) -> "IndexHandle":
        """Make the handle usable in this process."""
        if self.library.inherited:
            with _lock:
                if self.library.inherited:
                    self._adopt(library())
        return self

    def _adopt(self, fresh: Library) -> None:
        self.writing = threading.RLock()
        self.saves = SaveOrder()
        if self._adopter is not fresh:  # an interrupt must not make it adopt twice
            self._adopter, self.out = fresh, _owner(fresh)
        if self._address[0] and not self.out[0]:
            fresh.call("annpar_adopt", ffi.cast("void *", self._address[0]), self.out)
        if self.out[0]:
            fresh.call("annpar_address", self.out[0], self._address)
        self.number, self.library = self.out[0], fresh

    def call(self, function: str, *arguments: object) -> int:
        return self.here().library.call(function, self.number, *arguments)

    def close(self) -> None:
        try:
            self.here()
        except DeviceError:  # the GPU's index is the parent's, and this process has nothing to free
            self._address[0] = 0
        with self.here().writing:
            self._address[0] = 0
            self.library.c.annpar_close(self.number)


_lock = _threads.RLock()  # guards `_current`, and is held through a fork
_current: Library | None = None


def library() -> Library:
    global _current
    with _lock:
        if _current is None or _current.inherited:
            _current = Library()
        return _current


def _halt_upkeep() -> None:
    if _current is not None and not _current.inherited:
        _current.c.annpar_halt_upkeep()


_exit.handlers.insert(0, _halt_upkeep)  # it comes last, since the others may write

# Fork hooks are no Python functions, which a signal could cut short.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
