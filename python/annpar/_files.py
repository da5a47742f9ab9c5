"""Saving and loading: to a file, which is replaced atomically, and to bytes."""

import errno
import fcntl
import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from annpar import _jobs, _writes
from annpar._errors import CorruptIndexError
from annpar._ffi import ffi
from annpar._native import IndexHandle

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    except CorruptIndexError as error:
        raise CorruptIndexError(f"{path!r} is {error}") from None


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete what killed saves have left. A live one locks its file before it writes."""
    for leftover in folder.glob(f"{prefix}*.tmp"):
        with suppress(OSError), leftover.open("rb") as file:
            if os.fstat(file.fileno()).st_size > 0:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                leftover.unlink()


@contextmanager
def _replacing(target: Path) -> Iterator[int]:
    """Yield the descriptor of a new file, which takes the target's place if all goes well."""
    mode = target.stat().st_mode if target.exists() else None
    if mode is not None:
        _require_regular(mode)
    prefix = f".annpar-{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned(target.parent, prefix)
    draft = target.with_name(f"{prefix}{secrets.token_hex(8)}.tmp")
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with open(
            draft, "xb", opener=lambda path, flags: os.open(path, flags, permissions)
        ) as file:
            with suppress(OSError):  # some network file systems have no locks or modes
                fcntl.flock(file, fcntl.LOCK_EX)
            if mode is not None:
                with suppress(OSError):
                    os.fchmod(file.fileno(), permissions)
            yield file.fileno()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def save(index: IndexHandle, path: PathLike) -> None:
    name = os.fsdecode(path)
    # The lock covers the rename, so that an older save cannot land on top of a newer one.
    with _naming(name), index.here().writing, _replacing(Path(os.path.realpath(name))) as file:
        _writes.run(index, lambda state: index.call("annpar_save", file, state))


def _open(function: str, *source: object) -> IndexHandle:
    index = IndexHandle()
    _jobs.run(lambda state: index.library.call(function, *source, index.out, state), short=False)
    return index.opened()


def load(path: PathLike, mmap: bool) -> IndexHandle:
    name = os.fsdecode(path)
    with _naming(name):
        _require_regular(os.stat(name).st_mode)
        with open(name, "rb") as file:
            return _open("annpar_load", file.fileno(), mmap)


def to_bytes(index: IndexHandle) -> bytearray:
    with index.here().writing:
        saved = bytearray(index.call("annpar_save_bytes", ffi.NULL, 0, ffi.NULL))
        out = ffi.from_buffer(saved), len(saved)
        _writes.run(index, lambda state: index.call("annpar_save_bytes", *out, state))
    return saved


def from_bytes(saved: Any) -> IndexHandle:
    buffer = ffi.from_buffer(saved)
    return _open("annpar_load_bytes", buffer, len(buffer))
