"""The IVF index on the CPU against faiss's, one query per call at equal recall.

annpar runs with its default settings. faiss runs, at each point, with the fastest of several.
"""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import annpar
from bench import measure
from bench.datasets import Dataset
from bench.entrants import CPUS, Entrant, Search

CODES = ("flat", "pq")
# The lists of faiss, as multiples of the root of the size, and the candidates it refines for each result.
LIST_FACTORS = (1, 4)
REFINEMENTS = (2, 3, 5, 8, 14)


def annpar_ivf(data: Dataset, codes: str, **settings: Any) -> annpar.IVFIndex:
    index = annpar.IVFIndex(metric=data.metric, codes=codes, **settings)
    index.add(data.vectors, progress=False)
    return index


def annpar_entrant(index: annpar.IVFIndex, threads: int = 1) -> Entrant:
    def searcher(k: int, effort: int) -> Search:
        return lambda query: index.search(query, k, threads=threads, probes=effort)[0]

    return Entrant(f"threads={threads}", annpar.__version__, searcher)


def faiss_indexes(data: Dataset, lists: int) -> dict[str, Any]:
    """IVF-Flat, and fast-scan PQ with and without residuals, on the same centroids."""
    import faiss

    vectors, dim = data.vectors, data.vectors.shape[1]
    if data.metric == "cosine":
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    metric = faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    faiss.omp_set_num_threads(CPUS)
    indexes: dict[str, Any] = {}
    for codes in ("Flat", f"PQ{dim // 2}x4fs,RFlat", f"PQ{dim // 2}x4fsr,RFlat"):
        start, index = time.perf_counter(), faiss.index_factory(dim, f"IVF{lists},{codes}", metric)
        if indexes:
            trained = indexes[f"IVF{lists},Flat"].quantizer
            faiss.extract_index_ivf(index).quantizer.add(trained.reconstruct_n(0, lists))
        index.train(vectors)
        index.add(vectors)
        if not indexes:
            print(f"faiss built IVF{lists},Flat in {time.perf_counter() - start:.1f} s")
        indexes[f"IVF{lists},{codes}"] = index
    return indexes


def faiss_entrant(name: str, index: Any, refinement: int | None) -> Entrant:
    import faiss

    def searcher(k: int, effort: int) -> Search:
        faiss.omp_set_num_threads(1)
        faiss.extract_index_ivf(index).nprobe = effort
        if refinement:
            index.k_factor = refinement
        return lambda query: index.search(query[None], k)[1]

    return Entrant(f"{name} x{refinement}" if refinement else name, faiss.__version__, searcher)


def faiss_settings(
    data: Dataset, indexes: dict[str, Any], k: int, target: float
) -> Iterator[tuple[str, Entrant, measure.Timing]]:
    """Each setting that reaches a point. PQ needs at least the probes of Flat, and gets twice that."""
    least, most = 1, measure.MAX_EFFORT
    for name, index in indexes.items():
        for refinement in (None,) if name.endswith(",Flat") else REFINEMENTS:
            entrant = faiss_entrant(name, index, refinement)
            if timing := measure.least_effort(data, entrant, k, target, least, most):
                yield "pq" if refinement else "flat", entrant, timing
                if refinement is None:
                    least, most = timing.effort, 2 * timing.effort
                elif timing.effort <= 1.03 * least:  # more refinement can only cost more
                    break


def race(data: Dataset) -> None:
    size, queries = len(data.vectors), list(data.queries)
    counts = {min(2 ** round(math.log2(f * math.sqrt(size))), size // 39) for f in LIST_FACTORS}
    peers = [faiss_indexes(data, lists) for lists in sorted(counts)]
    ours = {}
    for codes in CODES:
        start, ours[codes] = time.perf_counter(), annpar_ivf(data, codes)
        stats, seconds = ours[codes].stats(), time.perf_counter() - start
        print(f"annpar built {codes} in {seconds:.1f} s: {stats['bytes'] / 1e6:.0f} MB")

    rows: dict[str, list[measure.Timing | None]] = {}
    chosen: dict[str, list[str]] = {codes: [] for codes in CODES}
    for k, target in measure.POINTS:
        found = [each for indexes in peers for each in faiss_settings(data, indexes, k, target)]
        runners: dict[str, tuple[Entrant, measure.Timing | None]] = {}
        for codes in CODES:
            *_, entrant, timing = min(
                (each for each in found if each[0] == codes),
                key=lambda each: min(
                    measure.microseconds(each[1].searcher(k, each[2].effort), queries)
                    for _ in range(2)
                ),
                default=(codes, Entrant("none", "", lambda k, effort: len), None),
            )
            chosen[codes].append(entrant.name)
            runners[f"faiss {codes}"] = entrant, timing
            for threads in sorted({1, CPUS}):
                entrant = annpar_entrant(ours[codes], threads)
                timing = measure.least_effort(data, entrant, k, target, 1)
                runners[f"annpar {codes}, {entrant.name}"] = entrant, timing
        measure.time_in_turns(runners.values(), k, queries)
        for name, (_, timing) in runners.items():
            rows.setdefault(name, []).append(timing)

    print(f"\n{data.name}: {size:,} x {data.vectors.shape[1]}; microseconds for a query\n")
    measure.print_table(
        ["", *measure.POINT_NAMES, "times faiss"],
        (
            [
                name,
                *measure.latencies(timings),
                measure.speed_up(timings, rows["faiss pq" if "pq" in name else "faiss flat"]),
            ]
            for name, timings in rows.items()
        ),
    )
    for codes, names in chosen.items():
        print(f"the fastest faiss {codes}: {'; '.join(names)}")
    print()


if __name__ == "__main__":
    measure.for_each_set(race)
