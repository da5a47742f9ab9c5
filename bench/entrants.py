"""The libraries in the race, each behind the same two calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

import annpar
from bench.datasets import Dataset

CPUS = len(os.sched_getaffinity(0))

Search = Callable[[np.ndarray], Any]


@dataclass
class Entrant:
    """A built index. `searcher(k, effort)` maps a query to its neighbours' rows."""

    name: str
    version: str
    searcher: Callable[[int, int], Search]


def annpar_on(index: annpar.Index, threads: int) -> Entrant:
    def searcher(k: int, effort: int) -> Search:
        return lambda query: index.search(query, k, threads=threads, ef=effort)[0]

    release = f"{version('annpar')} ({index.stats()['simd']})"
    return Entrant(f"annpar, threads={threads}", release, searcher)


def annpar_index(data: Dataset) -> annpar.Index:
    index = annpar.Index(metric=data.metric)
    index.add(data.vectors, progress=False)
    return index


def _annpar(data: Dataset) -> list[Entrant]:
    index = annpar_index(data)
    return [annpar_on(index, threads) for threads in sorted({1, CPUS})]


def _hnswlib(data: Dataset) -> list[Entrant]:
    import hnswlib

    index = hnswlib.Index(data.metric, data.vectors.shape[1])
    index.init_index(len(data.vectors), M=16, ef_construction=200)
    index.add_items(data.vectors, num_threads=CPUS)

    def searcher(k: int, effort: int) -> Search:
        index.set_ef(effort)
        return lambda query: index.knn_query(query, k, num_threads=1)[0]

    return [Entrant("hnswlib", version("hnswlib"), searcher)]


def _faiss(data: Dataset, name: str, recipe: str) -> list[Entrant]:
    import faiss

    vectors = data.vectors
    if data.metric == "cosine":  # a query's own length does not change its ranking
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    metric = faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(vectors.shape[1], recipe, metric)
    graph = index
    if isinstance(index, faiss.IndexRefine):
        graph = faiss.downcast_index(index.base_index)
    graph.hnsw.efConstruction = 200
    faiss.omp_set_num_threads(CPUS)
    index.train(vectors)
    index.add(vectors)
    faiss.omp_set_num_threads(1)

    def searcher(k: int, effort: int) -> Search:
        graph.hnsw.efSearch = effort
        if graph is not index:
            index.k_factor = 1.25 + 10 / k  # as many candidates as annpar keeps for rescoring
        return lambda query: index.search(query[None], k)[1]

    level = faiss.get_compile_options().strip()
    return [Entrant(name, f"{version('faiss-cpu')} ({level})", searcher)]


def _usearch(data: Dataset) -> list[Entrant]:
    from usearch.index import Index

    metric = {"l2": "l2sq", "cosine": "cos", "ip": "ip"}[data.metric]
    index: Any = Index(ndim=data.vectors.shape[1], metric=metric)
    index.add(np.arange(len(data.vectors)), data.vectors, threads=CPUS)

    def searcher(k: int, effort: int) -> Search:
        index.expansion_search = effort
        return lambda query: index.search(query, k, threads=1).keys

    release = f"{version('usearch')} ({index.hardware_acceleration}, {index.dtype.name})"
    return [Entrant("USearch", release, searcher)]


BUILDERS: dict[str, Callable[[Dataset], list[Entrant]]] = {
    "annpar": _annpar,
    "hnswlib": _hnswlib,
    "faiss": lambda data: _faiss(data, "faiss HNSW", "HNSW16,Flat"),
    "faiss-sq8": lambda data: _faiss(data, "faiss HNSW 8-bit", "HNSW16,SQ8,RFlat"),
    "usearch": _usearch,
}
