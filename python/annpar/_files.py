"""Saving and loading: to a file, which is replaced atomically, and to bytes."""

import errno
import fcntl
import io
import os
import secrets
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from annpar import _jobs, _writes
from annpar._errors import CorruptIndexError
from annpar._ffi import ffi
from annpar._native import IndexHandle

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_LOCKING_SECONDS = 60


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
    """Delete what killed saves have left. A live one locks its new file at once."""
    for leftover in folder.glob(f"{prefix}*.tmp"):
        with suppress(OSError), io.FileIO(leftover) as file:
            status = os.fstat(file.fileno())
            if status.st_size > 0 or status.st_mtime < time.time() - _LOCKING_SECONDS:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                leftover.unlink()


@contextmanager
def _replacing(target: Path) -> Iterator[int]:
    """Yield the descriptor of a new file, which takes the target's place if all goes well."""
    old = target.stat() if target.exists() else None
    if old is not None:
        _require_regular(old.st_mode)
        if not os.access(target, os.W_OK, effective_ids=True):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    prefix = f".annpar-{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned(target.parent, prefix)
    draft = target.with_name(f"{prefix}{secrets.token_hex(8)}.tmp")
    mode = 0o666 if old is None else stat.S_IMODE(old.st_mode)
    try:
        with io.FileIO(draft, "x", opener=partial(os.open, mode=mode)) as file:
            # Not every file system has locks, modes or owners, and only root can give a file away.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            if old is not None:
                with suppress(OSError):
                    os.fchmod(file.fileno(), mode)
                    os.fchown(file.fileno(), -1, old.st_gid)
                    os.fchown(file.fileno(), old.st_uid, -1)
            yield file.fileno()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(path: Path) -> None:
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:  # the save stands where a folder cannot be read or synced at all
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def save(index: IndexHandle, path: PathLike) -> None:
    name = os.fsdecode(path)
    if name.endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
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
