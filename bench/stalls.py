"""The slowest single write: while an index grows, while all of it is replaced, and in a save."""

import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import annpar
from bench import datasets, measure

K = 10
RECALL_CHECKS = 8
RECALL_QUERIES = 200
HEADER = ["writes", "mean µs", "p99.9 ms", "slowest ms", "over 20 ms", "least recall"]
KINDS = {"graph": annpar.Index, "IVF": annpar.IVFIndex}

AnyIndex = annpar.Index | annpar.IVFIndex


def timed(write: Callable[[int], object], ids: np.ndarray) -> np.ndarray:
    seconds = np.empty(len(ids))
    for place, id in enumerate(ids.tolist()):
        start = time.perf_counter()
        write(id)
        seconds[place] = time.perf_counter() - start
    return seconds


def recall(index: AnyIndex, queries: np.ndarray) -> float:
    """By the distances, so that a tie is as good."""
    farthest = index.search(queries, K, exact=True).distances[:, -1:]
    return float((index.search(queries, K).distances <= farthest).mean())


def cells(seconds: np.ndarray, recalls: list[float]) -> list[str]:
    return [
        f"{len(seconds):,}",
        f"{seconds.mean() * 1e6:.0f}",
        f"{np.quantile(seconds, 0.999) * 1e3:.1f}",
        f"{seconds.max() * 1e3:.1f}",
        f"{np.count_nonzero(seconds > 0.02)}",
        f"{min(recalls):.3f}",
    ]


def in_parts(
    index: AnyIndex, data: datasets.Dataset, write: Callable[[int], object], ids: np.ndarray
) -> list[str]:
    seconds, recalls = [], []
    for part in np.array_split(ids, RECALL_CHECKS):
        seconds.append(timed(write, part))
        recalls.append(recall(index, data.queries))
    return cells(np.concatenate(seconds), recalls)


def beside_a_save(index: AnyIndex, data: datasets.Dataset) -> list[str]:
    """It puts the set's own vectors back, for as long as the save takes."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        saver = threading.Thread(target=index.save, args=[Path(folder, "index")])
        saver.start()
        for ids in np.arange(len(data.vectors)).reshape(-1, 1):
            seconds.append(timed(lambda id: index.upsert(data.vectors[id], id), ids))
            if not saver.is_alive():
                break
        saver.join()
    return cells(np.concatenate(seconds), [recall(index, data.queries)])


def judge_kind(name: str, data: datasets.Dataset) -> list[list[str]]:
    size, random = len(data.vectors), np.random.default_rng(0)
    with KINDS[name](metric=data.metric) as index:
        first = size // 5
        index.add(data.vectors[:first], progress=False)
        growing = in_parts(
            index, data, lambda id: index.add(data.vectors[id], id), np.arange(first, size)
        )
    with KINDS[name](metric=data.metric) as index:
        index.add(data.vectors, progress=False)
        factors = random.uniform(0.9, 1.1, data.vectors.shape).astype(np.float32)
        moved = random.permutation(data.vectors) * factors
        replacing = in_parts(
            index, data, lambda id: index.upsert(moved[id], id), random.permutation(size)
        )
        saving = beside_a_save(index, data)
    return [
        [name, "growing fivefold", *growing],
        [name, "replacing all", *replacing],
        [name, "beside a save", *saving],
    ]


def judge(data: datasets.Dataset) -> None:
    data = replace(data, queries=data.queries[:RECALL_QUERIES])
    rows = [row for name in KINDS for row in judge_kind(name, data)]
    measure.print_table([data.name, "", *HEADER], rows)


if __name__ == "__main__":
    measure.for_each_set(judge, ["sift"])
