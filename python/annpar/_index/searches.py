"""Searches in every form but the one clean query that `BaseIndex._search` handles itself."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import filters as _filter
from annpar._index.neighbors import Neighbors
from annpar._native import devices as _devices
from annpar._native import jobs as _jobs
from annpar._native._ffi import ffi
from annpar._native.library import FLOATS, INT64S, Handle, IndexHandle

# Up to this k and ef, one query is quick and its arrays are made before the size is known.
_DIRECT_EFFORT = 16_384
# About how many vectors a walk reads for each place in its queue.
READS_PER_PLACE = 12
# A GPU probes its lists at least so many times as fast as the CPU would scan.
_GPU_SPEED_UP = 128
# It reads each list once for all the queries of a chunk, so it takes larger ones.
_GPU_CHUNK_FACTOR = 8


def options(
    k: Any,
    threads: Any = None,
    recall: Any = None,
    ef: Any = None,
    probes: Any = None,
    exact: Any = False,
    timeout: Any = None,
    iqan: Any = "owners",
) -> Any:
    """Check the arguments of a search, and make an `annpar_search_options` of them."""
    checked = ffi.new("annpar_search_options *")
    checked.k = _inputs.whole_number("k", k)
    checked.threads = _inputs.optional_count("threads", threads)
    checked.ef = _inputs.optional_count("ef", ef)
    checked.probes = _inputs.optional_count("probes", probes)
    checked.exact = _inputs.flag("exact", exact)
    checked.paper_iqan = _inputs.choice("iqan", iqan, ("owners", "paper"))
    if recall is not None:
        checked.recall = _inputs.real_number("recall", recall)
        if not 0 < checked.recall <= 1:
            raise ValueError(f"recall is {recall}; expected more than 0 and at most 1")
    if (seconds := _inputs.timeout(timeout)) is not None:
        checked.timeout = seconds or -1
    given = [name for name in ("recall", "ef", "probes", "exact") if getattr(checked, name)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} were given; expected only one of them")
    return checked


@functools.lru_cache(maxsize=256, typed=True)
def direct_options(*arguments: Any) -> Any:
    """`options`, or None if one query with them may take long enough to need Ctrl-C."""
    checked = options(*arguments)
    is_long = (
        max(checked.k, checked.ef, 8 * checked.probes) > _DIRECT_EFFORT
        or checked.exact
        or checked.recall == 1
    )
    return None if is_long else checked


def stats(index: IndexHandle) -> Any:
    found = ffi.new("annpar_stats *")
    index.call("annpar_get_stats", found)
    return found


def contains(index: IndexHandle, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    found = np.empty(len(ids), bool)
    out = ffi.from_buffer("uint8_t[]", found)
    index.call("annpar_contains", ffi.from_buffer(INT64S, ids), len(ids), out)
    return found


def width_of(rows: _inputs.Rows, index: IndexHandle) -> int:
    return int((stats(index).config.dim or 1) if rows.shapeless else rows.dim)


class _Call:
    """What `search` and `within` both start from."""

    def __init__(self, index: IndexHandle, queries: ArrayLike, checked: Any, filter: Any) -> None:
        self.rows, self.first_row = _inputs.Rows("queries", queries), checked.first_row
        current = stats(index)
        self.dim, self.size = width_of(self.rows, index), current.count
        on_gpu = current.config.is_ivf and current.config.ivf.device != _devices.CPU
        if on_gpu:
            self.rows.chunk_rows *= _GPU_CHUNK_FACTOR
        may_scan_on_cpu = not on_gpu or checked.exact or checked.recall == 1
        self._scanned = self.size if may_scan_on_cpu else self.size // _GPU_SPEED_UP
        self._filter, self._filter_size = _filter.resolve(filter)
        self.filter = 0 if self._filter is None else self._filter.out[0]

    def run(self, work: Any, results: int) -> None:
        """Any search may come down to a scan, so that says whether it is short."""
        scanned = self._scanned + self._filter_size
        reads = scanned // 4 + min(results, self.size) * READS_PER_PLACE
        _jobs.run(work, short=self.rows.is_short(reads))


def search(index: IndexHandle, queries: ArrayLike, checked: Any, filter: Any) -> Neighbors:
    call = _Call(index, queries, checked, filter)
    wanted, room = checked.k, call.size
    while True:  # another thread may add vectors after they were counted
        checked.k = room = min(wanted, room + room // 64 + 1)
        ids, distances = _search(index, call, checked)
        if ids.shape[-1] < room or room == wanted or call.rows.count == 0:
            return Neighbors(ids, distances)
        room = max(2 * room, stats(index).count)


def _search(index: IndexHandle, call: _Call, checked: Any) -> Neighbors:
    width = checked.k
    ids = np.empty((call.rows.count, width), np.int64)
    distances = np.empty((call.rows.count, width), np.float32)

    def work(state: Any) -> None:
        nonlocal width
        for start, chunk in call.rows.chunks():
            checked.first_row = call.first_row + start
            arguments = ffi.from_buffer(FLOATS, chunk), len(chunk), call.dim, checked, call.filter
            out = ffi.from_buffer(INT64S, ids[start:]), ffi.from_buffer(FLOATS, distances[start:])
            # Another thread may remove vectors between two chunks.
            width = min(width, index.call("annpar_search_batch", *arguments, *out, state))

    call.run(work, max(checked.k, checked.ef))
    kept = (0 if call.rows.single else slice(None), slice(width))
    return Neighbors(np.ascontiguousarray(ids[kept]), np.ascontiguousarray(distances[kept]))


def within(
    index: IndexHandle, queries: ArrayLike, radius: float, checked: Any, filter: Any
) -> Neighbors | list[Neighbors]:
    call = _Call(index, queries, checked, filter)
    found: list[Neighbors] = []

    def work(state: Any) -> None:
        for start, chunk in call.rows.chunks():
            checked.first_row, matches = call.first_row + start, Handle()
            arguments = ffi.from_buffer(FLOATS, chunk), len(chunk), call.dim, radius, checked
            total = index.call("annpar_within", *arguments, call.filter, matches.out, state)
            ids, distances = np.empty(total, np.int64), np.empty(total, np.float32)
            counts = np.empty(len(chunk), np.int64)
            out = map(ffi.from_buffer, (INT64S, FLOATS, INT64S), (ids, distances, counts))
            matches.library.call("annpar_matches_copy", matches.out[0], *out)
            ends = np.cumsum(counts)
            found.extend(map(Neighbors, np.split(ids, ends)[:-1], np.split(distances, ends)[:-1]))

    call.run(work, call.size // 4)
    return found[0] if call.rows.single else found
