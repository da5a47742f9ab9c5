"""The library's calls on an index, with Python's types. Every array has to be contiguous."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annpar._errors import DeviceError
from annpar._native._ffi import ffi
from annpar._native.header import (
    DTYPES,
    FLOATS,
    INT64S,
    METRICS,
    SearchOptions,
    Stats,
    from_buffer,
)
from annpar._native.jobs import Job
from annpar._native.library import Handle, Library, library, lock, owning_pointer
from annpar._native.save_order import SaveOrder

Floats = NDArray[np.float32]
Int64s = NDArray[np.int64]

# As a `first_row`, this has an error speak of one vector, with no row number.
NO_ROW = -1


def check_vectors(
    metric: str, dtype: str, values: Floats, rows: int, dim: int, first_row: int
) -> None:
    """Raise what an index would if it were given these vectors. Rows count from `first_row`."""
    storage = METRICS.index(metric), DTYPES.index(dtype)
    buffer = from_buffer(FLOATS, values)
    library().call("annpar_check_vectors", *storage, buffer, rows, dim, first_row)


class FilterHandle(Handle):
    def __init__(self, ids: Int64s, exclude: bool) -> None:
        super().__init__()
        buffer = from_buffer(INT64S, ids)
        self.library.call("annpar_filter_create", buffer, len(ids), exclude, self.out)


class Addition(NamedTuple):
    """All that an add needs but its vectors."""

    dim: int
    ids: Int64s | None  # None has the index number the rows.
    replace: bool
    assigned: Int64s  # The add writes each row's id here.


class Matches(NamedTuple):
    """What a range search has found, query after query."""

    ids: Int64s
    distances: Floats
    counts: Int64s  # Each query has this many of the matches.


class IndexHandle(Handle):
    """An index in the library, which a forked child adopts on first use.

    It is empty until `create`, `load` or `load_bytes` has been called.
    """

    def __init__(self) -> None:
        super().__init__()
        self.number = 0  # It equals `out[0]`, and is quicker to read.
        self.paths: set[str] = set()  # The index was loaded from these, or saved to them.
        # The library has its own lock, but Ctrl-C cannot end a wait for that one.
        self.writing = threading.RLock()
        self.saves = SaveOrder()
        self._adopter = self.library
        self._address = ffi.new("uintptr_t *")  # A forked child finds the index here.

    # Opening, forking and closing.

    def create(self, config: Mapping[str, object]) -> None:
        self.library.call("annpar_create", ffi.new("annpar_config *", config), self.out)
        self._note_opened()

    def load(self, descriptor: int, mmap: bool, device: int, pool_bytes: int, job: Job) -> None:
        self.library.call("annpar_load", descriptor, mmap, device, pool_bytes, self.out, job)
        self._note_opened()

    def load_bytes(self, saved: bytearray, job: Job) -> None:
        self.library.call("annpar_load_bytes", from_buffer(saved), len(saved), self.out, job)
        self._note_opened()

    def _note_opened(self) -> None:
        self.library.call("annpar_address", self.out[0], self._address)
        self.number = self.out[0]

    def here(self) -> "IndexHandle":
        """Make the handle usable in this process, and return it."""
        if self.library.inherited:
            with lock:
                if self.library.inherited:
                    self._adopt(library())
        return self

    def _adopt(self, fresh: Library) -> None:
        """Move the index to a child's copy of the library. After an interrupt, this runs again."""
        self.writing = threading.RLock()
        self.saves = SaveOrder()
        if self._adopter is not fresh:  # An index must not be adopted twice.
            self.out = owning_pointer(fresh)
            self._adopter = fresh
        if self._address[0] and not self.out[0]:
            fresh.call("annpar_adopt", ffi.cast("void *", self._address[0]), self.out)
        if self.out[0]:
            fresh.call("annpar_address", self.out[0], self._address)
        self.number = self.out[0]
        self.library = fresh  # This comes last, since it marks the adoption as done.

    def close(self) -> None:
        try:
            self.here()
        except DeviceError:  # An index on a GPU is the parent's, so a child has nothing to free.
            self._address[0] = 0
        with self.here().writing:
            self._address[0] = 0
            self.library.c.annpar_close(self.number)

    def _call(self, function: str, *arguments: object) -> int:
        native = self.here().library
        return native.call(function, self.number, *arguments)

    # Writing. `threads` is an upper limit, and 0 is all CPUs.

    def add(self, vectors: Floats, addition: Addition, threads: int, job: Job) -> None:
        buffer = from_buffer(FLOATS, vectors)
        self._call("annpar_add_rows", buffer, *_arguments_of(addition), threads, job)

    def add_chunks(
        self, chunks: Iterable[Floats], addition: Addition, threads: int, job: Job
    ) -> None:
        self._hand_over(chunks, addition, "annpar_add_commit", threads, job)

    def train(self, chunks: Iterable[Floats], rows: int, dim: int, threads: int, job: Job) -> None:
        unused_ids = np.arange(rows, dtype=np.int64)
        addition = Addition(dim, unused_ids, replace=False, assigned=unused_ids)
        self._hand_over(chunks, addition, "annpar_add_train", threads, job)

    def _hand_over(
        self, chunks: Iterable[Floats], addition: Addition, last_call: str, threads: int, job: Job
    ) -> None:
        """Copy vectors to the library a chunk at a time, and then make one call on them all."""
        pending = Handle()
        native = pending.library
        try:
            self._call("annpar_add_begin", *_arguments_of(addition), pending.out)
            for chunk in chunks:
                if job.cancel:
                    return
                buffer = from_buffer(FLOATS, chunk)
                native.call("annpar_add_append", pending.out[0], buffer, chunk.size)
            native.call(last_call, pending.out[0], threads, job)
        finally:
            native.c.annpar_close(pending.out[0])

    def remove(self, ids: Int64s, threads: int, job: Job) -> int:
        return self._call("annpar_remove", from_buffer(INT64S, ids), len(ids), threads, job)

    def tune(self, queries: Floats, dim: int, threads: int, job: Job) -> None:
        self._call("annpar_tune", from_buffer(FLOATS, queries), len(queries), dim, threads, job)

    def compact(self, threads: int, job: Job) -> None:
        self._call("annpar_compact", threads, job)

    def keep_up(self, threads: int, job: Job) -> None:
        """Do the upkeep that a brief write has put off."""
        self._call("annpar_keep_up", threads, job)

    # Searching. `BaseIndex._search` calls annpar_search itself, to save a Python call.

    def search(
        self,
        queries: Floats,
        dim: int,
        options: SearchOptions,
        filter: FilterHandle | None,
        ids: Int64s,
        distances: Floats,
        job: Job,
    ) -> int:
        """Fill `ids` and `distances`, and return how many of each row's k places are in use."""
        rows = from_buffer(FLOATS, queries), len(queries), dim
        results = from_buffer(INT64S, ids), from_buffer(FLOATS, distances)
        return self._call("annpar_search_batch", *rows, options, _number_of(filter), *results, job)

    def within(
        self,
        queries: Floats,
        dim: int,
        radius: float,
        options: SearchOptions,
        filter: FilterHandle | None,
        job: Job,
    ) -> Matches:
        found = Handle()
        rows = from_buffer(FLOATS, queries), len(queries), dim
        allowed = _number_of(filter)
        total = self._call("annpar_within", *rows, radius, options, allowed, found.out, job)

        matches = Matches(
            ids=np.empty(total, np.int64),
            distances=np.empty(total, np.float32),
            counts=np.empty(len(queries), np.int64),
        )
        found.library.call(
            "annpar_matches_copy",
            found.out[0],
            from_buffer(INT64S, matches.ids),
            from_buffer(FLOATS, matches.distances),
            from_buffer(INT64S, matches.counts),
        )
        return matches

    # Looking.

    def stats(self) -> Stats:
        """Keep the result in a variable while its `config` or `ivf` is read: they point into it."""
        stats = ffi.new("annpar_stats *")
        self._call("annpar_get_stats", stats)
        return stats

    def get(self, ids: Int64s, dim: int) -> Floats:
        vectors = np.empty((len(ids), dim), np.float32)
        out = from_buffer(FLOATS, vectors)
        self._call("annpar_get", from_buffer(INT64S, ids), len(ids), dim, out)
        return vectors

    def contains(self, ids: Int64s) -> NDArray[np.bool_]:
        found = np.empty(len(ids), bool)
        out = from_buffer("uint8_t[]", found)
        self._call("annpar_contains", from_buffer(INT64S, ids), len(ids), out)
        return found

    def ids(self) -> Int64s:
        """Every id, in no order."""
        ids = np.empty(0, np.int64)
        while True:
            count = self._call("annpar_ids", from_buffer(INT64S, ids), len(ids))
            if count <= len(ids):
                return ids[:count]
            spare = count // 16 + 1024  # Another thread may add before the next call.
            ids = np.empty(count + spare, np.int64)

    def check(self) -> None:
        """Verify the structure of the whole index."""
        self._call("annpar_check")

    # Saving.

    def blob(self) -> bytes:
        blob = bytearray()
        while True:
            size = self._call("annpar_get_blob", from_buffer(blob), len(blob))
            if size <= len(blob):
                return bytes(blob[:size])
            blob = bytearray(size)

    def set_blob(self, blob: bytes) -> None:
        self._call("annpar_set_blob", blob, len(blob))

    def save(self, descriptor: int, job: Job) -> None:
        self._call("annpar_save", descriptor, job)

    def saved_size(self) -> int:
        return self._call("annpar_save_bytes", ffi.NULL, 0, ffi.NULL)

    def save_bytes(self, out: NDArray[np.uint8], job: Job) -> None:
        self._call("annpar_save_bytes", from_buffer(out), len(out), job)


def _arguments_of(addition: Addition) -> tuple[Any, ...]:
    """The arguments that annpar_add_rows and annpar_add_begin share."""
    rows = len(addition.assigned)
    ids = ffi.NULL if addition.ids is None else from_buffer(INT64S, addition.ids)
    return rows, addition.dim, ids, addition.replace, from_buffer(INT64S, addition.assigned)


def _number_of(filter: FilterHandle | None) -> int:
    return 0 if filter is None else int(filter.out[0])
