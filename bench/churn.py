"""An index whose vectors were all replaced ten times, against a fresh one."""

from dataclasses import replace
from functools import partial

import numpy as np

import annpar
from bench import datasets, entrants, measure

MAX_ROWS = 50_000
REPLACEMENTS = 10
K = 10


def churned(data: datasets.Dataset, rows: int, batch: int) -> tuple[annpar.Index, np.ndarray]:
    """Each round gives the ids, in random order, vectors that the index does not have."""
    random = np.random.default_rng(0)
    pool = data.vectors[: len(data.vectors) // rows * rows].reshape(-1, rows, data.vectors.shape[1])
    index = entrants.annpar_index(replace(data, vectors=pool[0]))
    for turn in range(1, REPLACEMENTS + 1):
        vectors = pool[turn % len(pool)]
        for ids in np.array_split(random.permutation(rows), -(-rows // batch)):
            index.upsert(vectors[ids], ids, progress=False)
    return index, vectors


def judge(data: datasets.Dataset) -> None:
    size = min(MAX_ROWS, len(data.vectors) // 2)
    rows = []
    for batch in (100, size // 10):
        worn, vectors = churned(data, size, batch)
        truth = datasets.true_neighbours(vectors, data.queries, data.metric)
        last = replace(data, vectors=vectors, truth=truth)
        both = (worn, entrants.annpar_index(last))
        recalls = [measure.recall_of(last, index.search(data.queries, K).ids) for index in both]
        times = measure.in_turns([partial(index.search, k=K) for index in both], data.queries)
        sizes = [index.stats()["bytes"] for index in both]
        ratios = [f"{pair[0] / pair[1]:.2f}" for pair in (times, sizes)]
        rows.append([f"{batch} at a time", *(f"{recall:.4f}" for recall in recalls), *ratios])
    header = ["recall", "recall when fresh", "latency over fresh", "memory over fresh"]
    measure.print_table([f"{data.name}, {size:,}", *header], rows)


if __name__ == "__main__":
    measure.for_each_set(judge)
