"""Filtered search against an exact scan of the allowed vectors, on one thread.

Each cell is the recall, and the time over that of the scan.
"""

from functools import partial

import numpy as np

import annpar
from bench import datasets, entrants, measure

SHARES = (0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)
QUERY_COUNT = 200
TIMED_QUERIES = 25
NOTHING = annpar.Filter([])


def cell(index: annpar.Index, queries: np.ndarray, ids: np.ndarray, k: int) -> str:
    search = partial(index.search, k=k, filter=annpar.Filter(ids))
    recall = annpar.recall(search(queries), search(queries, exact=True))
    # Both go as batches of one, whose cost in Python is taken off.
    calls = [search, partial(search, exact=True, threads=1), partial(search, filter=NOTHING)]
    chosen, scan, python = measure.in_turns(calls, queries[:TIMED_QUERIES, None])
    return f"{recall:.3f}, {(chosen - python) / (scan - python):.2f}"


def judge(data: datasets.Dataset) -> None:
    index, size = entrants.annpar_index(data), len(data.vectors)
    shuffled = np.random.default_rng(0).permutation(size)
    by_distance = index.search(data.queries[0], size, exact=True).ids
    around = annpar.Index(metric=data.metric)
    around.add(data.queries)
    nearby = data.queries[around.search(data.queries[0], QUERY_COUNT, exact=True).ids]
    kinds = {
        "random": (shuffled, data.queries[:QUERY_COUNT]),
        "far from the queries": (by_distance[::-1], nearby),
        "one cluster, any queries": (by_distance, data.queries[:QUERY_COUNT]),
    }
    measure.print_table(
        [data.name, *(f"{share:.2%}" for share in SHARES)],
        (
            [f"{kind}, k={k}", *(cell(index, queries, ids[: 1 + int(s * size)], k) for s in SHARES)]
            for kind, (ids, queries) in kinds.items()
            for k in (10, 100)
        ),
    )


if __name__ == "__main__":
    measure.for_each_set(judge, ["sift"])
