"""Indexes patches of scikit-image's photographs, and prints build time, recall and latency."""

import argparse
import statistics
import time

import numpy as np
from skimage import data, util

import annpar

PHOTOGRAPHS = (data.astronaut, data.coffee, data.chelsea, data.rocket)
PATCH = (8, 8, 3)
QUERY_COUNT = 500
# A short query and a long one: k, and the recall to ask for.
SEARCHES = ((100, 0.99), (2000, 0.999))
THREADS = (1, 2, 4, 32)


def patches(count: int) -> np.ndarray:
    windows = (util.view_as_windows(photograph(), PATCH, step=2) for photograph in PHOTOGRAPHS)
    rows = np.concatenate([each.reshape(-1, np.prod(PATCH)) for each in windows])
    return np.random.default_rng(0).permutation(rows)[:count].astype(np.float32)


def time_queries(
    index: annpar.Index, queries: np.ndarray, k: int, wanted: float, threads: int
) -> tuple[annpar.Neighbors, float]:
    """What one query at a time finds, and its median latency in microseconds."""
    found, latencies = [], []
    for query in queries:
        start = time.perf_counter()
        found.append(index.search(query, k, threads=threads, recall=wanted))
        latencies.append(time.perf_counter() - start)
    neighbors = annpar.Neighbors(*map(np.stack, zip(*found, strict=True)))
    return neighbors, statistics.median(latencies) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=200_000)
    rows = patches(parser.parse_args().vectors + QUERY_COUNT)
    queries, vectors = rows[:QUERY_COUNT], rows[QUERY_COUNT:]

    index, start = annpar.Index(), time.perf_counter()
    index.add(vectors)
    seconds, stats = time.perf_counter() - start, index.stats()
    print(f"Indexed {len(index):,} patches of {index.dim} values in {seconds:.1f} s", end=" ")
    print(f"({stats['bytes'] / 1e6:.0f} MB, {stats['simd']}, {stats['cpus']} CPUs).\n")

    print("One query at a time. Threads are cut to the CPUs, and a short query uses one.")
    print("   k  asked for  threads  recall  median latency  speed-up")
    for k, wanted in SEARCHES:
        truth = index.search(queries, k, exact=True)
        runs = [time_queries(index, queries, k, wanted, threads) for threads in THREADS]
        _, alone = runs[0]
        for threads, (found, median) in zip(THREADS, runs, strict=True):
            recall = annpar.recall(found, truth)
            print(f"{k:4}  {wanted:9}  {threads:7}  {recall:.4f}", end="  ")
            print(f"{median:11.0f} µs  {alone / median:8.1f}")


if __name__ == "__main__":
    main()
