"""The mean cost of a write of one vector at two sizes, and search latency beside a writer."""

import threading
from dataclasses import replace

import numpy as np

import annpar
from bench import datasets, entrants, measure

# Enough removals for a whole sweep, so that its cost is in the mean.
WRITTEN_SHARE = 0.1


def single_writes(index: annpar.Index, vectors: np.ndarray) -> list[float]:
    random = np.random.default_rng(0)
    ids = random.permutation(len(index))[: int(WRITTEN_SHARE * len(index))]
    moved = (vectors[ids] * random.uniform(0.9, 1.1, vectors[ids].shape)).astype(np.float32)
    new = dict(zip(ids.tolist(), moved, strict=True))
    return [
        measure.microseconds(lambda id: index.remove(id), ids.tolist()),
        measure.microseconds(lambda id: index.add(vectors[id], id), ids.tolist()),
        measure.microseconds(lambda id: index.upsert(new[id], id), ids.tolist()),
    ]


def p99(index: annpar.Index, queries: np.ndarray) -> float:
    return float(np.percentile(measure.each_latency(index.search, list(queries) * 3), 99))


def beside_a_writer(index: annpar.Index, data: datasets.Dataset, batch: int) -> str:
    """The median over the rounds of p99 with a writer on one thread, over p99 with none."""
    random, stop = np.random.default_rng(1), threading.Event()
    rows = data.vectors[: max(batch, 20_000)]
    fresh = (rows * random.uniform(0.8, 1.2, rows.shape)).astype(np.float32)

    def write() -> None:
        while not stop.is_set():
            start = random.integers(max(len(fresh) - batch, 1))
            index.add(fresh[start : start + batch], threads=1, progress=False)

    ratios = []
    for _ in range(measure.ROUNDS):
        idle, writer = p99(index, data.queries), threading.Thread(target=write)
        stop.clear()
        writer.start()
        ratios.append(p99(index, data.queries) / idle)
        stop.set()
        writer.join()
    return f"{np.median(ratios):.2f}"


def judge(data: datasets.Dataset) -> None:
    size = len(data.vectors)
    small = entrants.annpar_index(replace(data, vectors=data.vectors[: size // 10]))
    whole = entrants.annpar_index(data)
    costs = np.array([single_writes(index, data.vectors) for index in (small, whole)])
    measure.print_table(
        [f"{data.name}, µs", "remove", "add", "upsert"],
        [
            [f"{size // 10:,} vectors", *(f"{cost:.0f}" for cost in costs[0])],
            [f"{size:,} vectors", *(f"{cost:.0f}" for cost in costs[1])],
            ["growth", *(f"{ratio:.2f}" for ratio in costs[1] / costs[0])],
        ],
    )
    batches = (1, 100, size // 50)
    measure.print_table(
        ["rows in each add", *(f"{batch:,}" for batch in batches)],
        [["search p99 over idle", *(beside_a_writer(whole, data, batch) for batch in batches)]],
    )


if __name__ == "__main__":
    measure.for_each_set(judge, ["sift"])
