"""The actor that holds one shard. Ray may deliver a call twice, and each method allows for that."""

import functools
import os
import pickle
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import ray
from numpy.typing import NDArray

from annpar import _inputs
from annpar._errors import Error, PoolFullError
from annpar._index import searches as _queries
from annpar._index.filters import Filter
from annpar._native import jobs as _jobs
from annpar._ray import pieces

_KEPT_FILTERS = 16


class Batch(NamedTuple):
    """One shard's share of a write."""

    verb: str  # add, upsert or remove
    ids: NDArray[np.int64]
    vectors: Any = None  # an array, or a list of references to its parts
    threads: int | None = None


class _Undo(NamedTuple):
    new_ids: NDArray[np.int64]
    old_ids: NDArray[np.int64]
    old_vectors: NDArray[Any]


class _StoredRows(_inputs.Rows):
    """Rows in Ray's object store, of which one part at a time has to be in memory."""

    def __init__(self, parts: list[Any], count: int, dim: int) -> None:
        self._parts, self.count, self.dim = parts, count, dim
        self.shapeless, self.chunk_rows = False, 0

    def chunks(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        start = 0
        for part in self._parts:
            chunk = np.require(ray.get(part), np.float32, ["C", "A"])
            yield start, chunk
            start += len(chunk)


@functools.lru_cache(_KEPT_FILTERS)
def _stored_filter(reference: Any) -> Any:
    return ray.get(reference)


class Shard:
    def __init__(self) -> None:
        self._index: Any = None
        self._withdrawn = self._rows_done = 0
        self._writing = threading.Lock()  # guards the rest
        self._last = 0  # the number of the last write
        self._outcome: Future[int] = Future()
        self._undo: _Undo | None = None

    def host(self) -> str:
        return socket.gethostname()

    def open(self, make: Callable[[], Any], sharers: int, cpus: int | None) -> None:
        with self._writing:
            if self._index is None:
                self._index = make()
                self._threads = cpus or -(-self._index.stats()["cpus"] // sharers)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._index, method)(*arguments)

    def maintain(self, method: str, threads: int, *arguments: Any) -> None:
        getattr(self._index, method)(*arguments, threads=threads or self._threads)

    def stats(self) -> dict[str, Any]:
        place = {"node": ray.get_runtime_context().get_node_id(), "pid": os.getpid()}
        return {**self._index.stats(), **place, "threads": self._threads}

    def pickled(self) -> bytes:
        return pickle.dumps(self._index)

    def contains(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        return _queries.contains(self._index._handle, _inputs.id_array(ids))

    def search(self, filter: Any, *call: bytes) -> bytes | list[bytes]:
        queries, first_row, arguments, radius, returns = pieces.unpacked(call)
        options = _queries.options(**arguments)
        options.first_row, options.unrounded = first_row, True
        if not options.threads and (options.exact or queries.size > queries.shape[-1]):
            options.threads = self._threads
        allowed: Filter | None = _stored_filter(*filter) if type(filter) is list else filter
        found = (
            _queries.search(self._index._handle, queries, options, allowed)
            if radius is None
            else _queries.within(self._index._handle, queries, radius, options, allowed)
        )
        answer = pieces.packed(found, returns)
        return answer if returns > 1 else answer[0]

    def write(self, number: int, batch: Batch) -> int:
        """Return how many vectors have changed. It can be withdrawn until it is `settled`."""
        with self._writing:
            if number <= self._withdrawn or number < self._last:
                return 0
            if number > self._last:
                self._last, self._outcome, self._undo, self._rows_done = number, Future(), None, 0
                watching = _jobs.watcher.set(self._watch)
                try:
                    self._outcome.set_result(self._apply(batch))
                except Exception as error:
                    self._outcome.set_exception(error)
                finally:
                    _jobs.watcher.reset(watching)
            # Ray prints an error that nobody waits for.
            return 0 if number <= self._withdrawn else self._outcome.result()

    def _apply(self, batch: Batch) -> int:
        index, ids, vectors = self._index, batch.ids, batch.vectors
        present = self.contains(ids)
        old_ids = np.unique(ids[present])
        self._undo = _Undo(ids[~present], old_ids, index.get(old_ids))
        threads = batch.threads or self._threads
        if batch.verb == "remove":
            return int(index.remove(ids, threads=threads))
        if type(vectors) is list:
            vectors = _StoredRows(vectors, len(ids), index.dim)
        write = getattr(index, batch.verb)
        try:
            write(vectors, ids, threads=threads, progress=False)
        except PoolFullError:
            self._undo = None  # it has kept nothing
            raise
        self._rows_done = len(ids)
        return len(ids)

    def _watch(self, rows_done: int) -> None:
        self._rows_done = rows_done
        if self._withdrawn >= self._last:
            raise Error("the write has been withdrawn")

    def rows_done(self, number: int) -> int:
        return self._rows_done if number == self._last else 0

    def withdraw(self, number: int) -> None:
        """Take a write back, whether it has ended, is running or has yet to arrive."""
        self._withdrawn = max(self._withdrawn, number)
        with self._writing:
            if number != self._last or self._undo is None:
                return
            new_ids, old_ids, old_vectors = self._undo
            self._index.remove(new_ids)
            with suppress(PoolFullError):
                self._index.upsert(old_vectors, old_ids, progress=False)
                self._undo = None
            if self._undo is not None:  # the pool has no room for both forms of the vectors
                self._index.remove(old_ids)
                self._index.compact()
                self._index.add(old_vectors, old_ids, progress=False)
                self._undo = None

    def settled(self, number: int) -> None:
        with self._writing:
            if number == self._last:
                self._undo = None
