"""Loads the Go library on first use, and turns its statuses into exceptions."""

import os
import threading
from pathlib import Path
from typing import Any, NoReturn

from annpar._errors import Error
from annpar._ffi import ffi

FLOATS = ffi.typeof("float[]")
INT64S = ffi.typeof("int64_t[]")

_PATH = Path(__file__).with_name("libannpar.so")


class _Message(threading.local):
    def __init__(self, size: int) -> None:
        self.buffer = ffi.new("char[]", size)


class Library:
    """One loaded copy of the library. `c` has the functions of annpar.h."""

    def __init__(self, path: str) -> None:
        # Go cannot be unloaded, so the library must outlive this object.
        self.c: Any = ffi.dlopen(path, ffi.RTLD_NOW | ffi.RTLD_NODELETE)
        self.message = _Message(self.c.ANNPAR_MESSAGE_BYTES)
        self.inherited = False

    def call(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter is the message buffer."""
        result: int = getattr(self.c, function)(*arguments, self.message.buffer)
        if result < 0:
            self.fail(result)
        return result

    def fail(self, status: int) -> NoReturn:
        kinds = {
            self.c.ANNPAR_INVALID: ValueError,
            self.c.ANNPAR_UNKNOWN_ID: KeyError,
            self.c.ANNPAR_NO_MEMORY: MemoryError,
        }
        raise kinds.get(status, Error)(ffi.string(self.message.buffer).decode(errors="replace"))

    def close_index(self, handle: int) -> None:
        if not self.inherited:
            self.c.annpar_close(handle)


class _Inherited:
    """Stands in for the functions of a copy whose threads a fork left behind."""

    def __getattr__(self, name: str) -> NoReturn:
        raise Error(
            "this index was made before the process forked, and cannot be used in the child; "
            "make the index in the child, or share it between threads"
        )


_lock = threading.Lock()
_current: Library | None = None
_forked = False


def library() -> Library:
    global _current
    with _lock:
        if _current is None:
            _current = Library(_fresh_copy() if _forked else str(_PATH))
        return _current


def _fresh_copy() -> str:
    """A new path for the library, since the loader would hand back the inherited copy.

    The descriptor stays open, so that a later generation gets another number.
    """
    descriptor = os.memfd_create(_PATH.name)
    with open(descriptor, "wb", closefd=False) as copy:
        copy.write(_PATH.read_bytes())
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _after_fork() -> None:
    global _lock, _current, _forked
    _lock = threading.Lock()
    if _current is not None:
        _current.c, _current.inherited = _Inherited(), True
        _current, _forked = None, True


os.register_at_fork(after_in_child=_after_fork)
