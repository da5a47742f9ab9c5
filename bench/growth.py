"""How time and memory grow with the number of vectors, with default settings."""

import argparse
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import annpar
from bench import datasets, measure

SIZES = (100_000, 1_000_000, 10_000_000)


def _symmetries() -> Iterator[np.ndarray]:
    """The orders of a descriptor's 4 x 4 x 8 values for its patch turned, mirrored or inverted."""
    upright = np.arange(128).reshape(4, 4, 8)
    for side in (upright, np.roll(upright[::-1, :, ::-1], 1, axis=2)):
        for turns in range(4):
            for negative in (0, 4):
                yield np.roll(np.rot90(side, turns), 2 * turns + negative, axis=2).ravel()


def _spread(rows: np.ndarray, size: int) -> np.ndarray:
    """A random choice among the sixteen forms of all rows."""
    orders, rows = list(_symmetries()), rows.astype(np.uint8)
    chosen = np.random.default_rng(0).choice(len(orders) * len(rows), size, replace=False)
    vectors = np.empty((size, 128), np.uint8)
    for form, order in enumerate(orders):
        places = chosen % len(orders) == form
        vectors[places] = rows[chosen[places] // len(orders)][:, order]
    return vectors


def _row(data: datasets.Dataset, size: int) -> list[str]:
    vectors, queries = _spread(data.vectors, size), data.queries
    memory, start = measure.megabytes(), time.perf_counter()
    with annpar.Index() as index:
        index.add(vectors, progress=False)
        cells = [
            f"{size:,}",
            f"{time.perf_counter() - start:.1f}",
            f"{measure.megabytes() - memory:.0f}",
            index.stats()["codes"],
        ]
        truth = index.search(queries, 100, exact=True)
        for k in (10, 100):
            recall = annpar.recall(index.search(queries, k), truth)
            latencies = measure.each_latency(partial(index.search, k=k), list(queries))
            cells.append(
                f"{latencies.mean():.0f}, {np.percentile(latencies, 99):.0f}, {recall:.3f}"
            )
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="sift", help="of SIFT descriptors")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    arguments = parser.parse_args()
    data = datasets.load(arguments.set)
    print(measure.machine(), end="\n\n")
    measure.print_table(
        ["vectors", "build, s", "MB", "reads", "k=10: mean µs, p99, recall", "k=100"],
        (_row(data, size) for size in arguments.sizes),
    )


if __name__ == "__main__":
    main()
