"""Gathers single vectors into batches."""

import os
import threading
import time
import weakref
from collections import deque
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _exit, _inputs
from annpar._base import DTYPES, METRICS
from annpar._errors import BusyError, Error
from annpar._ffi import ffi
from annpar._native import FLOATS, library

# A batch goes as soon as it has a multiple of this many changes.
_BATCH_UNIT = 128
_MAX_BATCH = 1024
_ADVICE = (
    "The Ingestor keeps its changes: put this right on the index itself, and then call flush()"
)


class _Target(Protocol):
    @property
    def dim(self) -> int | None: ...
    def stats(self) -> dict[str, Any]: ...
    def upsert(self, vectors: Any, ids: Any, *, threads: int | None, progress: bool) -> object: ...
    def remove(self, ids: Any) -> object: ...


class _Change(NamedTuple):
    id: int
    vector: NDArray[np.float32] | None  # None removes
    due: float


class Ingestor:
    """Feeds single vectors from any number of threads to an index, in batches.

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
        index: _Target,
        *,
        delay: float = 0.05,
        capacity: int = 16_384,
        threads: int | None = 1,
    ) -> None:
        if not all(hasattr(type(index), name) for name in ("upsert", "remove", "dim", "stats")):
            raise TypeError(f"index is a {type(index).__name__}; expected an annpar index")
        if not 0 <= (seconds := _inputs.real_number("delay", delay)) <= 86_400:
            raise ValueError(f"delay is {delay}; expected 0 to 86400 seconds")
        limit = _inputs.optional_count("threads", threads) or None
        stats = index.stats()
        self._kind = METRICS.index(stats["metric"]), DTYPES.index(stats.get("dtype", "float32"))
        self._dim = index.dim
        self._queue = _Queue(index, seconds, _inputs.whole_number("capacity", capacity), limit)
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
            dim = self._dim or self._queue.index.dim or size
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
            return [(change.id, change.vector) for change in self._queue.changes]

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


class _Queue:
    """The changes, and the thread that sends them. A change leaves only when the index has it."""

    def __init__(self, index: _Target, delay: float, capacity: int, threads: int | None) -> None:
        self.index, self._delay, self._capacity, self._threads = index, delay, capacity, threads
        self._unit, self._process = min(_BATCH_UNIT, capacity), os.getpid()
        self.advises = True
        self._changed = threading.Condition()  # guards the rest
        self.changes: deque[_Change] = deque()
        self._sent = 0
        self._awaited = 0  # a flush waits until so many have been sent
        self.failure: BaseException | None = None
        self._closed = self._reported = False
        threading.Thread(target=self._send_all, name="annpar.Ingestor", daemon=True).start()
        _unfinished.add(self)

    @property
    def changed(self) -> threading.Condition:
        if os.getpid() != self._process:
            raise Error("an Ingestor does not survive a fork; make a new one in this process")
        return self._changed

    def append(self, id: int, vector: NDArray[np.float32] | None, timeout: float | None) -> None:
        if (seconds := _inputs.timeout(timeout)) is not None:
            timeout = min(seconds, threading.TIMEOUT_MAX)
        with self.changed:
            self._changed.wait_for(
                lambda: len(self.changes) < self._capacity or self._closed or self.failure, timeout
            )
            self._raise_failure()
            if self._closed:
                raise ValueError("the Ingestor is closed")
            if len(self.changes) >= self._capacity:
                raise BusyError(f"the Ingestor's queue is full, with {self._capacity:,} changes")
            self.changes.append(_Change(id, vector, time.monotonic() + self._delay))
            if len(self.changes) in (1, self._unit):
                self._changed.notify_all()

    def flush(self) -> None:
        with self.changed:
            self._awaited = awaited = self._sent + len(self.changes)
            self.failure, self._reported = None, False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._sent >= awaited or self.failure)
            if self._sent < awaited:
                self._reported = self._closed
                self._raise_failure()

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self.flush()

    def discard(self) -> None:
        """Send nothing more, after a failure."""
        with self.changed:
            self._closed = True
            self.changes.clear()
            self._changed.notify_all()

    def abandon(self) -> None:
        """Send the rest without waiting: the garbage collector may be running inside a write."""
        if os.getpid() == self._process:
            with self._changed:
                self._closed, self._awaited = True, self._sent + len(self.changes)
                self._changed.notify_all()

    def close_at_exit(self) -> list[str]:
        """Close, and return what was lost unless the user has been told."""
        if os.getpid() == self._process and not self._reported:
            try:
                self.close()
            except Exception as error:
                return [f"an Ingestor lost {len(self.changes):,} changes at exit: {error!r}"]
        return []

    def _raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure.with_traceback(None)

    def _send_all(self) -> None:
        while batch := self._next_batch():
            failure = None
            try:
                self._send(batch)
            except BaseException as error:
                failure = error
                if isinstance(error, Error) and self.advises:
                    error.args = (f"{error}. {_ADVICE}",)
            with self._changed:
                if failure is None:
                    self._sent += len(batch)
                    for _ in batch:
                        self.changes.popleft()
                self.failure = failure
                self._changed.notify_all()
        _unfinished.discard(self)

    def _next_batch(self) -> list[_Change]:
        """Wait for a batch. It is empty once all is sent and no more can come."""
        with self._changed:
            while self.changes or not self._closed:
                if self.failure is not None or not self.changes:
                    self._changed.wait()
                    continue
                size, wait = len(self.changes), self.changes[0].due - time.monotonic()
                if wait > 0 and self._awaited <= self._sent:
                    size -= size % self._unit
                if size:
                    return list(islice(self.changes, min(size, _MAX_BATCH)))
                self._changed.wait(wait)
        return []

    def _send(self, batch: list[_Change]) -> None:
        """Only the last change to an id counts, so a batch can be sent twice."""
        last = {change.id: change.vector for change in batch}
        if removed := [id for id, vector in last.items() if vector is None]:
            self.index.remove(removed)
        if put := {id: vector for id, vector in last.items() if vector is not None}:
            vectors = np.concatenate(list(put.values())).reshape(len(put), -1)
            ids = np.fromiter(put, np.int64)
            self.index.upsert(vectors, ids, threads=self._threads, progress=False)


_unfinished: set[_Queue] = set()


def _close_all() -> None:
    if losses := [loss for queue in list(_unfinished) for loss in queue.close_at_exit()]:
        raise Error("; ".join(losses))


_exit.handlers.append(_close_all)
