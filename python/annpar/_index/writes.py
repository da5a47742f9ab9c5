"""The calls that change an index."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import searches as _queries
from annpar._native import jobs as _jobs
from annpar._native._ffi import ffi
from annpar._native.library import FLOATS, INT64S, Handle, IndexHandle

# More rows than this may be linked in bulk, which copies the graph.
_SHORT_ROWS = 256
_SHORT_REMOVALS = 100_000
_TUNING_ROWS = 1024


def run(
    index: IndexHandle,
    work: Callable[[Any], object],
    *,
    short: bool = False,
    threads: int = 0,
    rows: int = 0,
    progress: bool | None = False,
) -> None:
    with index.here().writing:
        state = _jobs.run(work, short=short, rows=rows, progress=progress)
        alarm = state.alarm
        if state.put_off:
            state = _jobs.run(
                lambda state: index.call("annpar_keep_up", threads, state), short=False
            )
    if alarm or state.alarm:
        stats = _queries.stats(index)
        warnings.warn(
            f"annpar's pool of {stats.ivf.pool_bytes:,} bytes is over 90% full, and an add that "
            "does not fit will raise PoolFullError. Remove vectors, or save the index and load "
            "it with a larger pool_bytes.",
            RuntimeWarning,
            stacklevel=4,
        )


def _in_chunks(
    index: IndexHandle, rows: _inputs.Rows, batch: tuple[Any, ...], last_call: str, threads: int
) -> Callable[[Any], None]:
    """The work of handing rows over a chunk at a time, and then making a call on them all."""

    def work(state: Any) -> None:
        addition = Handle()
        call = addition.library.call
        try:
            index.call("annpar_add_begin", *batch, addition.out)
            for _, chunk in rows.chunks():
                if state.cancel:
                    return
                values = ffi.from_buffer(FLOATS, chunk)
                call("annpar_add_append", addition.out[0], values, chunk.size)
            call(last_call, addition.out[0], threads, state)
        finally:
            addition.library.c.annpar_close(addition.out[0])

    return work


def ids_for(rows: _inputs.Rows, ids: ArrayLike | None) -> NDArray[np.int64]:
    given = _inputs.id_array(ids)
    if given.ndim > 1:
        raise ValueError(f"ids has shape {given.shape}; expected one dimension")
    if given.size != rows.count:
        raise ValueError(f"ids has length {given.size}; expected {rows.count}, one per vector")
    return given.reshape(-1)


def add(
    index: IndexHandle,
    vectors: ArrayLike | _inputs.Rows,
    ids: ArrayLike | None,
    threads: int | None,
    progress: bool | None,
    *,
    reads: int,
    replace: bool,
) -> NDArray[np.int64]:
    rows = vectors if isinstance(vectors, _inputs.Rows) else _inputs.Rows("vectors", vectors)
    given = None if ids is None and not replace else ids_for(rows, ids)
    limit = _inputs.optional_count("threads", threads)
    progress = _inputs.optional_flag("progress", progress)
    dim = _queries.width_of(rows, index)
    assigned = np.empty(rows.count, np.int64)

    id_buffer = ffi.NULL if given is None else ffi.from_buffer(INT64S, given)
    batch = rows.count, dim, id_buffer, replace, ffi.from_buffer(INT64S, assigned)

    def at_once(state: Any) -> None:
        """One call, so that no signal handler can run, and perhaps save, halfway through it."""
        [(_, chunk)] = rows.chunks()
        index.call("annpar_add_rows", ffi.from_buffer(FLOATS, chunk), *batch, limit, state)

    few = rows.count <= min(_SHORT_ROWS, rows.chunk_rows)
    short = few and rows.is_short(reads)
    work = at_once if few else _in_chunks(index, rows, batch, "annpar_add_commit", limit)
    run(index, work, short=short, threads=limit, rows=rows.count, progress=progress)
    return assigned


def remove(index: IndexHandle, ids: Any, threads: int | None) -> int:
    limit = _inputs.optional_count("threads", threads)
    wanted = _inputs.id_collection(ids, "ids")
    removed = 0

    def work(state: Any) -> None:
        nonlocal removed
        buffer = ffi.from_buffer(INT64S, wanted)
        removed = index.call("annpar_remove", buffer, len(wanted), limit, state)

    run(index, work, short=len(wanted) <= _SHORT_REMOVALS, threads=limit)
    return removed


def compact(index: IndexHandle, threads: int | None) -> None:
    limit = _inputs.optional_count("threads", threads)
    run(index, lambda state: index.call("annpar_compact", limit, state))


def tune(index: IndexHandle, queries: ArrayLike, threads: int | None) -> None:
    limit = _inputs.optional_count("threads", threads)
    rows = _inputs.Rows("queries", queries)
    dim = _queries.width_of(rows, index)
    step = max(rows.count // _TUNING_ROWS, 1)
    if step > 1:  # a search that allows nothing checks the rows that are left out
        _queries.search(index, queries, _queries.options(1, threads), [])
    kept = np.concatenate([chunk[-start % step :: step].copy() for start, chunk in rows.chunks()])
    values = ffi.from_buffer(FLOATS, kept)
    run(index, lambda state: index.call("annpar_tune", values, len(kept), dim, limit, state))


def train(index: IndexHandle, sample: ArrayLike, threads: int | None) -> None:
    limit = _inputs.optional_count("threads", threads)
    rows = _inputs.Rows("sample", sample)
    unused_ids = ffi.from_buffer(INT64S, np.arange(rows.count, dtype=np.int64))
    batch = rows.count, _queries.width_of(rows, index), unused_ids, False, unused_ids
    run(index, _in_chunks(index, rows, batch, "annpar_add_train", limit))
