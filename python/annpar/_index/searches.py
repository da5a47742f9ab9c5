"""Checks a search's options, and runs every search but that of one clean query."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import costs, filters
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._native import devices, jobs
from annpar._native.header import SearchOptions, new_search_options
from annpar._native.index import IndexHandle

# A GPU reads each list once for all the queries of a chunk, so it is given larger chunks.
_GPU_CHUNK_FACTOR = 8
_EFFORTS = ("recall", "ef", "probes", "exact")
_NO_WAIT = -1  # To the library, a timeout of 0 means for ever.


def checked_options(
    k: Any,
    threads: Any = None,
    recall: Any = None,
    ef: Any = None,
    probes: Any = None,
    exact: Any = False,
    timeout: Any = None,
    iqan: Any = "owners",
) -> SearchOptions:
    options = new_search_options()
    options.k = _inputs.whole_number("k", k)
    options.threads = _inputs.optional_count("threads", threads)
    options.ef = _inputs.optional_count("ef", ef)
    options.probes = _inputs.optional_count("probes", probes)
    options.exact = _inputs.flag("exact", exact)
    options.paper_iqan = _inputs.choice("iqan", iqan, ("owners", "paper"))
    if recall is not None:
        options.recall = _inputs.real_number("recall", recall)
        if not 0 < options.recall <= 1:
            raise ValueError(f"recall is {recall}; expected more than 0 and at most 1")
    if timeout is not None:
        options.timeout = _inputs.timeout(timeout) or _NO_WAIT

    given = [name for name in _EFFORTS if getattr(options, name)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} were given; expected only one of them")
    return options


@functools.lru_cache(maxsize=256, typed=True)
def options_if_short(*arguments: Any) -> SearchOptions | None:
    """`checked_options`, or None if one query with them may take long enough to need Ctrl-C."""
    options = checked_options(*arguments)
    return options if costs.is_one_query_short(options) else None


def dim_of(rows: _inputs.Rows, index: IndexHandle) -> int:
    """The dimension to tell the library. An empty list has whichever the index would accept."""
    if not rows.shapeless:
        return rows.dim
    stats = index.stats()
    return int(stats.config.dim or 1)


class Search:
    """One call of `search` or `within`, which goes to the library a chunk of queries at a time."""

    def __init__(
        self,
        index: IndexHandle,
        options: SearchOptions,
        queries: ArrayLike,
        filter: Filter | Ids | None,
    ) -> None:
        self._index = index
        self._options = options
        self._first_row = options.first_row
        self._queries = _inputs.Rows("queries", queries)
        self._dim = dim_of(self._queries, index)

        stats = index.stats()
        self._index_size: int = stats.count
        self._on_gpu: bool = stats.config.ivf.device != devices.CPU
        if self._on_gpu:
            self._queries.chunk_rows *= _GPU_CHUNK_FACTOR
        self._filter, self._filter_size = filters.resolve(filter)

    def nearest(self) -> Neighbors:
        """k may be far above the index's size, so the arrays get room only for what it holds."""
        k = self._options.k
        size = self._index_size
        while True:
            room = min(k, size + size // 64 + 1)
            found = self._nearest_up_to(room)
            has_spare_room = found.ids.shape[-1] < room
            if room == k or has_spare_room or self._queries.count == 0:
                return found
            # Another thread has added vectors since they were counted.
            size = max(2 * room, self._index.stats().count)

    def _nearest_up_to(self, k: int) -> Neighbors:
        options = self._options
        options.k = k
        ids = np.empty((self._queries.count, k), np.int64)
        distances = np.empty((self._queries.count, k), np.float32)
        width = k

        def work(job: jobs.Job) -> None:
            nonlocal width
            for start, chunk in self._chunks():
                filled = self._index.search(
                    chunk, self._dim, options, self._filter, ids[start:], distances[start:], job
                )
                width = min(width, filled)  # Another thread may remove between two chunks.

        self._run(work, beam=max(k, options.ef))
        rows = 0 if self._queries.single else slice(None)
        return Neighbors(
            np.ascontiguousarray(ids[rows, :width]), np.ascontiguousarray(distances[rows, :width])
        )

    def within(self, radius: float) -> Neighbors | list[Neighbors]:
        found: list[Neighbors] = []

        def work(job: jobs.Job) -> None:
            for _, chunk in self._chunks():
                matches = self._index.within(
                    chunk, self._dim, radius, self._options, self._filter, job
                )
                ends = np.cumsum(matches.counts)
                ids = np.split(matches.ids, ends)[:-1]
                distances = np.split(matches.distances, ends)[:-1]
                found.extend(map(Neighbors, ids, distances))

        self._run(work, beam=self._index_size // 4)  # Much of the index may lie in the radius.
        return found[0] if self._queries.single else found

    def _chunks(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield the chunks, and have the library's errors count rows from the start of all."""
        for start, chunk in self._queries.chunks():
            self._options.first_row = self._first_row + start
            yield start, chunk

    def _run(self, work: jobs.Work, beam: int) -> None:
        reads = costs.reads_to_search(
            self._options, beam, self._index_size, self._filter_size, self._on_gpu
        )
        jobs.run(work, short=costs.is_short(self._queries, reads))
