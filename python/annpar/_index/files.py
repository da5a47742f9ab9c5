"""Saving and loading: to a file, which is replaced atomically, and to bytes."""

import _thread
import errno
import fcntl
import io
import os
import secrets
import stat
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from annpar._errors import CorruptIndexError
from annpar._index import queue as _queue
from annpar._native import jobs as _jobs
from annpar._native._ffi import ffi
from annpar._native.library import IndexHandle

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MANIFEST = "annpar-manifest.json"  # of a sharded index's folder
_LOCKING_SECONDS = 60
_PIECE_BYTES = 1 << 23


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    except CorruptIndexError as error:
        raise CorruptIndexError(f"{path!r} is {error}") from None


def require_regular(mode: int, name: str) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file", name)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete what killed saves have left. A live one locks its new file at once."""
    for leftover in folder.glob(f"{prefix}*.tmp"):
        with suppress(OSError), io.FileIO(leftover) as file:
            status = os.fstat(file.fileno())
            if status.st_size > 0 or status.st_mtime < time.time() - _LOCKING_SECONDS:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                leftover.unlink()


@contextmanager
def replacing(target: Path, rename: Callable[[Path, Path], object] = os.replace) -> Iterator[int]:
    """Yield the descriptor of a new file, which takes the target's place if all goes well."""
    old = target.stat() if target.exists() else None
    if old is not None:
        require_regular(old.st_mode, str(target))
        if not os.access(target, os.W_OK, effective_ids=True):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    prefix = f".annpar-{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned(target.parent, prefix)
    draft = target.with_name(f"{prefix}{secrets.token_hex(8)}.tmp")
    mode = 0o666 if old is None else stat.S_IMODE(old.st_mode)
    held: list[io.FileIO] = []
    try:
        held.append(file := io.FileIO(draft, "x", opener=partial(os.open, mode=mode)))
        # Not every file system has locks, modes or owners, and only root can give a file away.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        if old is not None:
            with suppress(OSError):
                os.fchmod(file.fileno(), mode)
                os.fchown(file.fileno(), -1, old.st_gid)
                os.fchown(file.fileno(), old.st_uid, -1)
            with suppress(OSError):
                held.append(io.FileIO(target))
        yield file.fileno()
        rename(draft, target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)
        # A deleted file's space is freed at its last close, which Ctrl-C should not wait for.
        for each in held:
            with suppress(RuntimeError):
                _thread.start_new_thread(each.close, ())


def sync_folder(path: Path) -> None:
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
    target = os.path.realpath(name)
    saves = index.here().saves

    def rename(draft: Path, target: Path) -> None:
        saves.rename(ticket, draft, target)

    with _queue.saving(index):
        with _naming(name), replacing(Path(target), rename) as file, ExitStack() as writing:
            writing.enter_context(index.writing)
            ticket = saves.ticket()
            _run_save(lambda state: index.call("annpar_save", file, state), writing)
        index.paths.add(target)


def _run_save(work: Callable[[Any], object], writing: ExitStack) -> None:
    """The write lock keeps the snapshot from falling within an Ingestor's batch, and then goes."""
    _jobs.run(work, short=False, once_begun=writing.close)


def blob(index: IndexHandle) -> bytes:
    found = bytearray()
    while (size := index.call("annpar_get_blob", ffi.from_buffer(found), len(found))) > len(found):
        found = bytearray(size)
    return bytes(found[:size])


def _open(function: str, *source: object) -> IndexHandle:
    index = IndexHandle()
    _jobs.run(lambda state: index.library.call(function, *source, index.out, state), short=False)
    return index.opened()


def load(path: PathLike, mmap: bool, device: int, pool_bytes: int) -> IndexHandle:
    name = os.fsdecode(path)
    with _naming(name):
        require_regular(os.stat(name).st_mode, name)
        with open(name, "rb") as file:
            index = _open("annpar_load", file.fileno(), mmap, device, pool_bytes)
    index.paths.add(os.path.realpath(name))
    return index


class Pieces:
    """A saved index, which pickles as a list of bytes. Ctrl-C gets through between them."""

    def __init__(self, index: IndexHandle) -> None:
        _queue.before_pickling(index)
        with ExitStack() as writing:
            writing.enter_context(index.here().writing)
            self._saved = np.empty(index.call("annpar_save_bytes", ffi.NULL, 0, ffi.NULL), np.uint8)
            out = ffi.from_buffer(self._saved), len(self._saved)
            _run_save(lambda state: index.call("annpar_save_bytes", *out, state), writing)

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, len(self._saved), _PIECE_BYTES):
            yield self._saved[start : start + _PIECE_BYTES].tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def from_pieces(pieces: Iterable[bytes]) -> IndexHandle:
    saved = bytearray()
    for piece in pieces:
        saved += piece
    return _open("annpar_load_bytes", ffi.from_buffer(saved), len(saved))
