"""The actor that holds one shard. Ray may deliver a call twice, and each method allows for that."""

import functools
import math
import os
import pickle
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

import numpy as np
import ray
from numpy.typing import NDArray

from annpar import _inputs
from annpar._errors import Error, PoolFullError
from annpar._index.neighbors import Neighbors
from annpar._index.protocols import Shardable
from annpar._index.searches import checked_options
from annpar._inputs.arrays import NATIVE_LAYOUT
from annpar._native import jobs
from annpar._ray import pieces

_KEPT_FILTERS = 16


class Batch(NamedTuple):
    """One shard's share of a write."""

    verb: Literal["add", "upsert", "remove"]
    ids: NDArray[np.int64]
    vectors: Any = None  # This is an array, or a list of references to its parts.
    threads: int | None = None


class Question(NamedTuple):
    """A search, as every shard gets it."""

    queries: NDArray[np.float32]
    first_row: int  # Errors count the queries from here.
    arguments: dict[str, Any]  # These are for `checked_options`.
    radius: float | None  # None asks for the nearest k.
    answer_pieces: int


class _Undo(NamedTuple):
    """What it takes to withdraw a write: the ids to remove, and the vectors to put back."""

    new_ids: NDArray[np.int64]
    old_ids: NDArray[np.int64]
    old_vectors: NDArray[Any]


class _StoredRows(_inputs.Rows):
    """Rows in Ray's object store, of which one part at a time has to be in memory."""

    def __init__(self, parts: list[Any], count: int, dim: int) -> None:
        self._parts = parts
        self.count = count
        self.dim = dim
        self.shapeless = False
        self.chunk_rows = 0  # No add then takes these rows for a single chunk.

    def chunks(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        start = 0
        for part in self._parts:
            chunk = np.require(ray.get(part), np.float32, NATIVE_LAYOUT)
            yield start, chunk
            start += len(chunk)


@functools.lru_cache(_KEPT_FILTERS)
def _stored_filter(reference: Any) -> Any:
    return ray.get(reference)


class Shard:
    def __init__(self) -> None:
        self._is_open = False
        self._last_withdrawn = 0  # No write up to this number may be applied.
        self._rows_done = 0

        self._writing = threading.Lock()  # It guards the fields below.
        self._last_write = 0
        self._outcome: Future[int] = Future()  # A repeated call gets the same outcome.
        self._undo: _Undo | None = None

    def host(self) -> str:
        return socket.gethostname()

    def open(self, make: Callable[[], Shardable], sharers: int, cpus: int) -> None:
        """Make the index. With 0 `cpus`, it divides those of its machine with the `sharers`."""
        with self._writing:
            if self._is_open:
                return
            self._index = make()
            self._threads = cpus or math.ceil(self._index.stats()["cpus"] / sharers)
            self._is_open = True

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
        return self._index._contains(_inputs.id_array(ids))

    def search(self, filter: Any, *packed: bytes) -> bytes | list[bytes]:
        question: Question = pieces.unpacked(packed)
        queries = question.queries
        options = checked_options(**question.arguments)
        options.first_row = question.first_row
        options.unrounded = True
        # Where an index would use all CPUs by default, a shard uses its share of them.
        is_batch = queries.ndim == 2 and len(queries) > 1
        if not options.threads and (options.exact or is_batch):
            options.threads = self._threads
        if type(filter) is list:
            [reference] = filter
            filter = _stored_filter(reference)

        found: Neighbors | list[Neighbors]
        if question.radius is None:
            found = self._index._search_with(options, queries, filter)
        else:
            found = self._index._within_with(options, queries, question.radius, filter)
        answer = pieces.packed(found, question.answer_pieces)
        return answer if question.answer_pieces > 1 else answer[0]

    def write(self, number: int, batch: Batch) -> int:
        """Return how many vectors have changed. It can be withdrawn until it is `settled`."""
        with self._writing:
            if number <= self._last_withdrawn or number < self._last_write:
                return 0
            if number > self._last_write:
                self._write_once(number, batch)
            if number <= self._last_withdrawn:  # Ray would print an error that nobody waits for.
                return 0
            return self._outcome.result()

    def _write_once(self, number: int, batch: Batch) -> None:
        self._outcome = Future()
        self._undo = None
        self._rows_done = 0
        self._last_write = number
        watching = jobs.watcher.set(self._watch)
        try:
            self._outcome.set_result(self._apply(batch))
        except Exception as error:
            self._outcome.set_exception(error)
        finally:
            jobs.watcher.reset(watching)

    def _apply(self, batch: Batch) -> int:
        index = self._index
        ids = batch.ids
        is_present = self.contains(ids)
        old_ids = np.unique(ids[is_present])
        self._undo = _Undo(ids[~is_present], old_ids, index.get(old_ids))
        threads = batch.threads or self._threads
        if batch.verb == "remove":
            return index.remove(ids, threads=threads)

        vectors = batch.vectors
        if type(vectors) is list:
            assert index.dim is not None
            vectors = _StoredRows(vectors, len(ids), index.dim)
        write = index.add if batch.verb == "add" else index.upsert
        try:
            write(vectors, ids, threads=threads, progress=False)
        except PoolFullError:
            self._undo = None  # The index has kept nothing.
            raise
        self._rows_done = len(ids)
        return len(ids)

    def _watch(self, rows_done: int) -> None:
        self._rows_done = rows_done
        if self._last_withdrawn >= self._last_write:
            raise Error("the write has been withdrawn")

    def rows_done(self, number: int) -> int:
        return self._rows_done if number == self._last_write else 0

    def withdraw(self, number: int) -> None:
        """Take a write back, whether it has ended, is running or has yet to arrive."""
        self._last_withdrawn = max(self._last_withdrawn, number)
        with self._writing:
            if number != self._last_write or self._undo is None:
                return
            self._take_back(self._undo)
            self._undo = None

    def _take_back(self, undo: _Undo) -> None:
        index = self._index
        index.remove(undo.new_ids, threads=None)
        try:
            index.upsert(undo.old_vectors, undo.old_ids, threads=None, progress=False)
        except PoolFullError:  # The pool has no room for both the old and the new vectors.
            index.remove(undo.old_ids, threads=None)
            index.compact()
            index.add(undo.old_vectors, undo.old_ids, threads=None, progress=False)

    def settled(self, number: int) -> None:
        """Forget how to withdraw a write, which all shards have applied."""
        with self._writing:
            if number == self._last_write:
                self._undo = None
