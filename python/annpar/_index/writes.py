"""The calls that change an index."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import costs, searches
from annpar._native import jobs
from annpar._native.header import MAX_TUNING_QUERIES
from annpar._native.index import Addition, IndexHandle

# The frames are `_run`, a function of this module, a method of the index, and the user's code.
_USERS_FRAME = 4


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
    needs_ids = replace or ids is not None
    given_ids = _inputs.ids_for(rows.count, ids) if needs_ids else None
    threads = _inputs.optional_count("threads", threads)
    progress = _inputs.optional_flag("progress", progress)
    assigned = np.empty(rows.count, np.int64)
    addition = Addition(searches.dim_of(rows, index), given_ids, replace, assigned)
    is_small = rows.count <= min(costs.SHORT_ADD_ROWS, rows.chunk_rows)

    def work(job: jobs.Job) -> None:
        if is_small:
            # In one call, no signal handler can run, and perhaps save, halfway through the add.
            [(_, chunk)] = rows.chunks()
            index.add(chunk, addition, threads, job)
        else:
            index.add_chunks(_values_of(rows), addition, threads, job)

    short = is_small and costs.is_short(rows, reads)
    _run(index, work, short=short, threads=threads, rows=rows.count, progress=progress)
    return assigned


def remove(index: IndexHandle, ids: Any, threads: int | None) -> int:
    threads = _inputs.optional_count("threads", threads)
    wanted = _inputs.id_collection(ids, "ids")
    removed = 0

    def work(job: jobs.Job) -> None:
        nonlocal removed
        removed = index.remove(wanted, threads, job)

    _run(index, work, short=len(wanted) <= costs.SHORT_REMOVAL_IDS, threads=threads)
    return removed


def compact(index: IndexHandle, threads: int | None) -> None:
    threads = _inputs.optional_count("threads", threads)
    _run(index, partial(index.compact, threads))


def tune(index: IndexHandle, queries: ArrayLike, threads: int | None) -> None:
    """Hand the library every n-th query, since it keeps no more than that."""
    thread_limit = _inputs.optional_count("threads", threads)
    rows = _inputs.Rows("queries", queries)
    dim = searches.dim_of(rows, index)
    step = max(rows.count // MAX_TUNING_QUERIES, 1)
    if step > 1:
        # A search that allows no ids checks the queries that are about to be left out.
        options = searches.checked_options(1, threads)
        searches.Search(index, options, queries, filter=[]).nearest()

    kept = []
    for start, chunk in rows.chunks():
        first = -start % step
        kept.append(chunk[first::step].copy())
    _run(index, partial(index.tune, np.concatenate(kept), dim, thread_limit))


def train(index: IndexHandle, sample: ArrayLike, threads: int | None) -> None:
    threads = _inputs.optional_count("threads", threads)
    rows = _inputs.Rows("sample", sample)
    dim = searches.dim_of(rows, index)
    _run(index, partial(index.train, _values_of(rows), rows.count, dim, threads))


def _values_of(rows: _inputs.Rows) -> Iterator[NDArray[np.float32]]:
    return (chunk for _, chunk in rows.chunks())


def _run(
    index: IndexHandle,
    work: jobs.Work,
    *,
    short: bool = False,
    threads: int = 0,
    rows: int = 0,
    progress: bool | None = False,
) -> None:
    """Do a write under the write lock, and then any long upkeep that it has put off."""
    with index.here().writing:
        write = jobs.run(work, short=short, rows=rows, progress=progress)
        is_pool_nearly_full = write.alarm
        if write.put_off:
            upkeep = jobs.run(partial(index.keep_up, threads), short=False)
            is_pool_nearly_full |= upkeep.alarm
    if is_pool_nearly_full:
        stats = index.stats()
        warnings.warn(
            f"annpar's pool of {stats.ivf.pool_bytes:,} bytes is over 90% full, and an add that "
            "does not fit will raise PoolFullError. Remove vectors, or save the index and load "
            "it with a larger pool_bytes.",
            RuntimeWarning,
            stacklevel=_USERS_FRAME,
        )
