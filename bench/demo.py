"""Indexes patches of scikit-image's photographs, and prints build time, recall and latency."""

import argparse
import itertools
import statistics
import time

import numpy as np
from skimage import data, util

import annpar

PHOTOGRAPHS = (data.astronaut, data.coffee, data.chelsea, data.rocket)
PATCH = (8, 8, 3)
QUERY_COUNT = 500
K = 100


def patches(count: int) -> np.ndarray:
    windows = (util.view_as_windows(photograph(), PATCH, step=2) for photograph in PHOTOGRAPHS)
    rows = np.concatenate([each.reshape(-1, np.prod(PATCH)) for each in windows])
    return np.random.default_rng(0).permutation(rows)[:count].astype(np.float32)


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

    truth = index.search(queries, K, exact=True)
    print(f"One query at a time, k={K}. Threads are cut to the CPUs, and short queries use one.")
    print("asked for  threads  recall  median latency")
    for wanted, threads in itertools.product((0.99, 0.999), (1, 2, 4, 32)):
        found, latencies = [], []
        for query in queries:
            start = time.perf_counter()
            found.append(index.search(query, K, threads=threads, recall=wanted))
            latencies.append(time.perf_counter() - start)
        recall = annpar.recall(annpar.Neighbors(*map(np.stack, zip(*found, strict=True))), truth)
        median = statistics.median(latencies) * 1e6
        print(f"{wanted:9}  {threads:7}  {recall:.4f}  {median:11.0f} µs")


if __name__ == "__main__":
    main()
