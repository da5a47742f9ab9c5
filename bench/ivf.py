"""The IVF index on the CPU against faiss's, one query per call at equal recall.

annpar runs with its default settings. faiss runs, at each point, with the fastest of several.
"""

import copy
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
LIST_FACTORS = (1, 4)  # faiss's lists, as multiples of the root of the size
REFINEMENTS = (32, 20, 12, 8, 5, 3)  # its candidates for each result
EXTRA_PROBES = (1, 1.02, 1.05, 1.1, 1.2, 1.35, 1.6)  # what PQ may need, over Flat
_NONE: Any = 0, Entrant("none", "", lambda k, effort: len), None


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

    vectors, dim = data.plain(), data.vectors.shape[1]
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


def flat_probes(data: Dataset, index: Any, k: int, target: float) -> int:
    """The probes that reach the lists of enough true neighbours. A bisection would take minutes."""
    neighbours = data.plain(data.vectors[data.truth[:, :k].ravel()])
    lists = index.quantizer.search(neighbours, 1)[1].reshape(-1, k)
    ranks = np.argsort(index.quantizer.search(data.queries, index.nlist)[1], axis=1)
    return int(np.quantile(np.take_along_axis(ranks, lists, 1), target, method="inverted_cdf")) + 1


def faiss_settings(
    data: Dataset, indexes: dict[str, Any], k: int, target: float
) -> Iterator[tuple[str, float, Entrant, measure.Timing]]:
    """The codes, the seconds and the effort of each setting that reaches a point."""
    least = flat_probes(data, next(iter(indexes.values())), k, target)
    for name, index in indexes.items():
        efforts = sorted({math.ceil(least * factor) for factor in EXTRA_PROBES})
        for refinement in (None,) if name.endswith(",Flat") else REFINEMENTS:
            entrant = faiss_entrant(name, index, refinement)
            while efforts:  # less refinement never needs fewer
                start = time.perf_counter()
                found = measure.search_all(data, entrant.searcher(k, efforts[0]), k)
                seconds, recall = time.perf_counter() - start, measure.recall_of(data, found)
                if recall >= target:
                    timing = measure.Timing(efforts[0], recall, [])
                    yield "pq" if refinement else "flat", seconds, entrant, timing
                    break
                del efforts[: 1 if 1 - recall < 1.5 * (1 - target) else 3]


def race(data: Dataset) -> None:
    size, queries = len(data.vectors), list(data.queries)
    counts = {min(2 ** round(math.log2(f * math.sqrt(size))), size // 39) for f in LIST_FACTORS}
    peers = [faiss_indexes(data, lists) for lists in sorted(counts)]
    ours = {}
    for codes in CODES:
        start, ours[codes] = time.perf_counter(), annpar_ivf(data, codes)
        stats, seconds = ours[codes].stats(), time.perf_counter() - start
        print(f"annpar built {codes} in {seconds:.1f} s: {stats['bytes'] / 1e6:.0f} MB")
        defaults = (ours[codes].search(data.queries, k).ids for k in (1, 10, 100))
        recalls = (f"{measure.recall_of(data, each):.4f}" for each in defaults)
        print("its default recall at k = 1, 10 and 100:", *recalls)

    rows: dict[str, list[measure.Timing | None]] = {}
    chosen: dict[str, list[str]] = {codes: [] for codes in CODES}
    for k, target in measure.POINTS:
        found = [each for indexes in peers for each in faiss_settings(data, indexes, k, target)]
        runners: dict[str, tuple[Entrant, measure.Timing | None]] = {}
        for codes in CODES:
            reached = [each[1:] for each in found if each[0] == codes]
            _, entrant, timing = min(reached, key=lambda each: each[0], default=_NONE)
            chosen[codes].append(entrant.name)
            runners[f"faiss {codes}"] = entrant, timing
            timing = measure.least_effort(data, annpar_entrant(ours[codes]), k, target, 1)
            for threads in sorted({1, CPUS}):
                entrant = annpar_entrant(ours[codes], threads)
                runners[f"annpar {codes}, {entrant.name}"] = entrant, copy.deepcopy(timing)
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
