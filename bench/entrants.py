"""What a race needs of a library, and annpar's side of it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

import annpar
from bench.datasets import Dataset

CPUS = len(os.sched_getaffinity(0))
# Within this time of the last search on several threads, annpar's helpers have stopped spinning.
HELPER_SECONDS = 0.1

Search = Callable[[np.ndarray], Any]
Searcher = Callable[[int, int], Search]


@dataclass
class Entrant:
    """A built index. `searcher(k, effort)` maps a query to its neighbours' rows, on one thread
    unless the name says otherwise. `batcher` does that for all queries at once, on all CPUs."""

    name: str
    version: str
    searcher: Searcher
    batcher: Searcher | None = None
    # The least effort and its recall at each point of the race, if they are known already.
    efforts: list[tuple[int, float] | None] | None = None
    # How long its threads go on spinning after a search, which would slow the next entrant.
    spin_seconds: float = 0


def annpar_on(index: annpar.Index, threads: int) -> Entrant:
    def on(threads: int) -> Searcher:
        return lambda k, ef: lambda query: index.search(query, k, threads=threads, ef=ef)[0]

    stats = index.stats()
    release = f"{version('annpar')} ({stats['simd']}, {stats['codes']})"
    batcher = on(CPUS) if threads == 1 else None
    spin_seconds = HELPER_SECONDS if threads > 1 else 0
    return Entrant(f"annpar, threads={threads}", release, on(threads), batcher, None, spin_seconds)


def annpar_index(data: Dataset, **settings: Any) -> annpar.Index:
    index = annpar.Index(metric=data.metric, **settings)
    index.add(data.vectors, progress=False)
    return index
