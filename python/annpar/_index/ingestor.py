"""Gathers single vectors into batches."""

import weakref
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index.base import DTYPES, METRICS, BaseIndex
from annpar._index.queue import Queue, Target
from annpar._native._ffi import ffi
from annpar._native.library import FLOATS, library


class _Index(Protocol):
    @property
    def dim(self) -> int | None: ...
    def stats(self) -> dict[str, Any]: ...
    def upsert(self, vectors: Any, ids: Any, *, threads: int | None, progress: bool) -> object: ...
    def remove(self, ids: Any, *, threads: int | None) -> object: ...


class Ingestor:
    """Feeds single vectors from any number of threads to an index, in batches.

    A save or pickle of the index has every change that was accepted before it.
    If the index refuses a batch, every later call raises that error, and all that was put
    stays queued: `flush` tries again, and `pending` returns it.

    Args:
        index: An index of any kind.
        delay: The most seconds that a change waits for others to make a batch.
        capacity: The most changes that may be queued. With that many, `put` waits.
        threads: How many threads the upsert of a batch may use. One leaves the others to searches.
    """

    def __init__(
        self,
        index: _Index,
        *,
        delay: float = 0.05,
        capacity: int = 16_384,
        threads: int | None = 1,
    ) -> None:
        target = _target(index, _inputs.optional_count("threads", threads) or None)
        if not 0 <= (seconds := _inputs.real_number("delay", delay)) <= 86_400:
            raise ValueError(f"delay is {delay}; expected 0 to 86400 seconds")
        stats = index.stats()
        self._kind = METRICS.index(stats["metric"]), DTYPES.index(stats.get("dtype", "float32"))
        self._dim = index.dim
        self._queue = Queue(target, seconds, _inputs.whole_number("capacity", capacity))
        weakref.finalize(self, self._queue.abandon).atexit = False

    def put(self, vector: ArrayLike, id: int, *, timeout: float | None = None) -> None:
        """Queue a copy of a vector, which adds or replaces. A bad one is refused here.

        If the queue stays full for `timeout` seconds, it raises `BusyError`.
        """
        values, number = _one_vector(vector), _one_id(id)
        size = len(values)
        row = ffi.from_buffer(FLOATS, values), 1, size, -1
        library().call("annpar_check_vectors", *self._kind, *row)
        with self._queue.changed:
            dim = self._dim or self._queue.target.index.dim or size
            if size != dim:
                raise ValueError(f"vector has {size} dimensions; expected {dim}")
            self._dim = dim
            self._queue.append(number, values, timeout)

    def remove(self, id: int, *, timeout: float | None = None) -> None:
        """Queue the removal of an id, in order with its puts."""
        self._queue.append(_one_id(id), None, timeout)

    def flush(self) -> None:
        """Return once all that was queued before is searchable."""
        self._queue.flush()

    def pending(self) -> list[tuple[int, NDArray[np.float32] | None]]:
        """The queued changes in order: each an id, and its vector or None for a removal."""
        with self._queue.changed:
            return [(change.id, change.vector) for change in self._queue.pending()]

    def close(self) -> None:
        """Take no more changes, and flush. If that fails, it may be called again."""
        self._queue.close()

    def __enter__(self) -> "Ingestor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# Clean input skips all conversion, since a search may be waiting for the GIL meanwhile.
def _one_vector(vector: ArrayLike) -> NDArray[np.float32]:
    if type(vector) is np.ndarray and vector.dtype == np.float32 and vector.ndim == 1:
        return vector.copy()
    rows = _inputs.Rows("vector", vector)
    if rows.count != 1:
        raise ValueError(f"vector has {rows.count} rows; expected one vector")
    [(_, chunk)] = rows.chunks()
    return chunk.flatten()


def _one_id(id: Any) -> int:
    if type(id) is int and _inputs.INT64_MIN <= id <= _inputs.INT64_MAX:
        return id
    if id is None:
        raise TypeError("id is None; expected an integer")
    number = _inputs.id_array(id, "id")
    if number.size != 1:
        raise ValueError(f"id has shape {number.shape}; expected one id")
    return int(number.item())


def _target(index: Any, threads: int | None) -> Target:
    if isinstance(index, BaseIndex):
        handle = index._handle
        return Target(index, threads, lambda: handle.here().writing, owner=handle)
    if hasattr(type(index), "_write_lock"):  # a ShardedIndex, which cannot be imported without Ray
        return Target(index, threads, index._write_lock, owner=index)
    raise TypeError(f"index is a {type(index).__name__}; expected an annpar index")
