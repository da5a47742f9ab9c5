"""The benchmark sets: stored vectors, held-out queries and their true neighbours."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import sources

CACHE = Path(os.environ.get("ANNPAR_BENCH_CACHE", Path.home() / ".cache" / "annpar-bench"))
QUERY_COUNT = 1000
TRUTH_WIDTH = 100
TRUTH_BLOCK_ROWS = 20_000
REAL_SETS = ("sift", "fashion", "text", "mpnet")
_SOURCES = {
    "sift": (sources.sift, "l2"),
    "warps": (sources.warps, "l2"),
    "fashion": (sources.fashion, "l2"),
    "text": (sources.text, "cosine"),
    "mpnet": (sources.mpnet, "cosine"),
    "attention": (sources.attention, "ip"),
    "noise": (sources.noise, "l2"),
}
HDF5_METRICS = {"euclidean": "l2", "angular": "cosine", "dot": "ip"}


@dataclass
class Dataset:
    name: str
    metric: str
    vectors: np.ndarray
    queries: np.ndarray
    truth: np.ndarray

    def plain(self, vectors: np.ndarray | None = None) -> np.ndarray:
        """Its own or other vectors, made to need no cosine. A query's length changes no ranking."""
        vectors = self.vectors if vectors is None else vectors
        if self.metric != "cosine":
            return vectors
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def distances(self, query: int, rows: list[int]) -> np.ndarray:
        """The float64 distance from a query to some vectors."""
        return _distances(self.queries[query, None], self.vectors[rows], self.metric)[0]


def _distances(queries: np.ndarray, vectors: np.ndarray, metric: str) -> np.ndarray:
    queries, vectors = queries.astype(np.float64), vectors.astype(np.float64)
    dots = queries @ vectors.T
    if metric == "ip":
        return 1 - dots
    query_squares, squares = (queries**2).sum(axis=1)[:, None], (vectors**2).sum(axis=1)
    if metric == "cosine":
        return 1 - dots / np.sqrt(query_squares * squares)
    return query_squares + squares - 2 * dots


def true_neighbours(vectors: np.ndarray, queries: np.ndarray, metric: str) -> np.ndarray:
    """The rows of each query's nearest vectors, nearest first, by float64 numpy."""

    def nearest_in_block(start: int) -> tuple[np.ndarray, np.ndarray]:
        distances = _distances(queries, vectors[start : start + TRUTH_BLOCK_ROWS], metric)
        columns = _smallest(distances)
        return start + columns, np.take_along_axis(distances, columns, 1)

    with ThreadPoolExecutor(sources.CORES) as pool:
        blocks = list(pool.map(nearest_in_block, range(0, len(vectors), TRUTH_BLOCK_ROWS)))
    rows = np.hstack([rows for rows, _ in blocks])
    distances = np.hstack([distances for _, distances in blocks])
    return np.take_along_axis(rows, _smallest(distances), 1)


def _smallest(distances: np.ndarray) -> np.ndarray:
    """The columns of each row's `TRUTH_WIDTH` smallest values, in ascending order."""
    width = min(TRUTH_WIDTH, distances.shape[1])
    columns = np.argpartition(distances, width - 1)[:, :width]
    order = np.argsort(np.take_along_axis(distances, columns, 1))
    return np.take_along_axis(columns, order, 1)


def _build(name: str) -> Path:
    path = CACHE / f"{name}.npz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        make, metric = _SOURCES[name]
        rows = make(CACHE)
        vectors, queries = rows[:-QUERY_COUNT], rows[-QUERY_COUNT:]
        truth = true_neighbours(vectors, queries, metric)
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, vectors=vectors, queries=queries, truth=truth)
        partial.rename(path)
    return path


def _read_hdf5(path: Path) -> Dataset:
    import h5py

    with h5py.File(path) as file:
        metric = HDF5_METRICS[file.attrs["distance"]]
        vectors = np.asarray(file["train"], np.float32)
        queries = np.asarray(file["test"][:QUERY_COUNT], np.float32)
    return Dataset(path.stem, metric, vectors, queries, true_neighbours(vectors, queries, metric))


def load(name: str) -> Dataset:
    """Load a set by name, building it on first use, or an ann-benchmarks HDF5 file."""
    if name not in _SOURCES:
        return _read_hdf5(Path(name))
    with np.load(_build(name)) as arrays:
        vectors, queries = (arrays[part].astype(np.float32) for part in ("vectors", "queries"))
        return Dataset(name, _SOURCES[name][1], vectors, queries, arrays["truth"])


if __name__ == "__main__":
    for set_name in sys.argv[1:] or REAL_SETS:
        print(_build(set_name))
