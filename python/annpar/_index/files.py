"""Saves an index to a file or for a pickle, and opens either again."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from annpar._errors import CorruptIndexError
from annpar._index import atomic
from annpar._inputs.paths import PathLike, require_regular
from annpar._native import jobs
from annpar._native.index import IndexHandle

MANIFEST = "annpar-manifest.json"  # A sharded index is a folder with this file.
_PIECE_BYTES = 1 << 23


def is_sharded_index(name: str) -> bool:
    return os.path.exists(os.path.join(name, MANIFEST))


def save(index: IndexHandle, path: PathLike) -> None:
    name = os.fsdecode(path)
    if name.endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    real_path = os.path.realpath(name)
    saves = index.here().saves

    def rename(draft: Path, target: Path) -> None:
        saves.rename(ticket, draft, target)

    with (
        _naming_in_errors(name),
        atomic.replacing(Path(real_path), rename) as descriptor,
        ExitStack() as write_lock,
    ):
        write_lock.enter_context(index.writing)
        ticket = saves.ticket()
        _run_save(partial(index.save, descriptor), write_lock)
    index.paths.add(real_path)


def load(path: PathLike, mmap: bool, device: int, pool_bytes: int) -> IndexHandle:
    name = os.fsdecode(path)
    with _naming_in_errors(name):
        require_regular(os.stat(name).st_mode, name)
        with open(name, "rb") as file:
            index = IndexHandle()
            jobs.run(partial(index.load, file.fileno(), mmap, device, pool_bytes), short=False)
    index.paths.add(os.path.realpath(name))
    return index


class Pieces:
    """A saved index, which pickles as a list of bytes. Ctrl-C gets through between them."""

    def __init__(self, index: IndexHandle) -> None:
        with ExitStack() as write_lock:
            write_lock.enter_context(index.here().writing)
            self._saved = np.empty(index.saved_size(), np.uint8)
            _run_save(partial(index.save_bytes, self._saved), write_lock)

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, len(self._saved), _PIECE_BYTES):
            yield self._saved[start : start + _PIECE_BYTES].tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def from_pieces(pieces: Iterable[bytes]) -> IndexHandle:
    saved = bytearray()
    for piece in pieces:
        saved += piece
    index = IndexHandle()
    jobs.run(partial(index.load_bytes, saved), short=False)
    return index


def _run_save(work: jobs.Work, write_lock: ExitStack) -> None:
    """Run a save, and release the write lock as soon as it has its snapshot.

    The lock keeps the snapshot from falling within an Ingestor's batch.
    """
    jobs.run(work, short=False, once_begun=write_lock.close)


@contextmanager
def _naming_in_errors(path: str) -> Iterator[None]:
    """The library knows only a descriptor, so its errors lack the path."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    except CorruptIndexError as error:
        raise CorruptIndexError(f"{path!r} is {error}") from None
