"""The other libraries, each with the settings that its own documents start from."""

import importlib
import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bench.datasets import Dataset
from bench.entrants import CPUS, Entrant, Search, Searcher


class Peer:
    """An index that one process builds and saves, and another loads."""

    module: str
    distribution: str

    def __init__(self, data: Dataset, folder: Path) -> None:
        self.data, self.folder, self.file = data, folder, str(folder / "index")
        self.rows, self.dim = data.vectors.shape

    @classmethod
    def prepare(cls) -> None:
        """Import the library, so that this counts for neither its time nor its memory."""
        importlib.import_module(cls.module)

    def build(self) -> Any:
        raise NotImplementedError

    def save(self, index: Any) -> None:
        index.save(self.file)

    def load(self, name: str) -> Entrant:
        raise NotImplementedError


class Hnswlib(Peer):
    module, distribution = "hnswlib", "hnswlib"

    def _empty(self) -> Any:
        import hnswlib

        return hnswlib.Index(self.data.metric, self.dim)

    def build(self) -> Any:
        index = self._empty()
        index.init_index(self.rows, M=16, ef_construction=200)
        index.add_items(self.data.vectors, num_threads=CPUS)
        return index

    def save(self, index: Any) -> None:
        index.save_index(self.file)

    def load(self, name: str) -> Entrant:
        index = self._empty()
        index.load_index(self.file)

        def on(threads: int) -> Searcher:
            def searcher(k: int, effort: int) -> Search:
                index.set_ef(effort)
                return lambda query: index.knn_query(query, k, num_threads=threads)[0]

            return searcher

        return Entrant(name, version(self.distribution), on(1), on(CPUS))


class FaissHnsw(Peer):
    module, distribution = "faiss", "faiss-cpu"

    def recipe(self) -> str:
        return "HNSW16,Flat"

    def build(self) -> Any:
        import faiss

        metric = faiss.METRIC_L2 if self.data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
        index = faiss.index_factory(self.dim, self.recipe(), metric)
        if hasattr(inner := self._inner(index), "hnsw"):
            inner.hnsw.efConstruction = 200
        index.train(vectors := self.data.plain())
        index.add(vectors)
        return index

    @staticmethod
    def _inner(index: Any) -> Any:
        import faiss

        return faiss.downcast_index(index.base_index) if hasattr(index, "k_factor") else index

    def save(self, index: Any) -> None:
        import faiss

        faiss.write_index(index, self.file)

    def set_effort(self, index: Any, k: int, effort: int) -> None:
        self._inner(index).hnsw.efSearch = effort
        if hasattr(index, "k_factor"):
            index.k_factor = 1.25 + 10 / k

    def load(self, name: str) -> Entrant:
        import faiss

        index = faiss.read_index(self.file)

        def searcher(k: int, effort: int) -> Search:
            faiss.omp_set_num_threads(1)
            self.set_effort(index, k, effort)
            return lambda query: index.search(query[None], k)[1]

        def batcher(k: int, effort: int) -> Search:
            faiss.omp_set_num_threads(CPUS)
            self.set_effort(index, k, effort)
            return lambda queries: index.search(queries, k)[1]

        level = faiss.get_compile_options().strip()
        return Entrant(name, f"{version(self.distribution)} ({level})", searcher, batcher)


class FaissHnsw8Bit(FaissHnsw):
    def recipe(self) -> str:
        return "HNSW16,SQ8,RFlat"


def _lists_and_candidates(k: int, effort: int) -> tuple[int, int]:
    """One effort for an index of lists: how many it scans, and how many results it refines."""
    lists = effort - k + 1
    return lists, 3 * k + 20 + 2 * lists


class FaissFastScan(FaissHnsw):
    def recipe(self) -> str:
        return f"IVF{math.isqrt(self.rows)},PQ{self.dim // 2}x4fs,RFlat"

    def set_effort(self, index: Any, k: int, effort: int) -> None:
        self._inner(index).nprobe, candidates = _lists_and_candidates(k, effort)
        index.k_factor = candidates / k


class USearch(Peer):
    module, distribution = "usearch.index", "usearch"

    def build(self) -> Any:
        from usearch.index import Index

        metric = {"l2": "l2sq", "cosine": "cos", "ip": "ip"}[self.data.metric]
        index = Index(ndim=self.dim, metric=metric)
        index.add(np.arange(self.rows), self.data.vectors, threads=CPUS)
        return index

    def load(self, name: str) -> Entrant:
        from usearch.index import Index

        index: Any = Index.restore(self.file)

        def on(threads: int) -> Searcher:
            def searcher(k: int, effort: int) -> Search:
                index.expansion_search = effort
                return lambda query: index.search(query, k, threads=threads).keys

            return searcher

        release = (
            f"{version(self.distribution)} ({index.hardware_acceleration}, {index.dtype.name})"
        )
        return Entrant(name, release, on(1), on(CPUS))


class SymphonyQG(Peer):
    module, distribution = "rabitqlib", "rabitqlib"

    def build(self) -> Any:
        from rabitqlib import SymqgIndex

        index = SymqgIndex(self.dim, metric=self.data.metric, seed=0)
        index.add(self.data.vectors, num_threads=CPUS)
        return index

    def load(self, name: str) -> Entrant:
        from rabitqlib import SymqgIndex

        search = SymqgIndex.load(self.file).search
        return Entrant(
            name,
            f"rabitqlib {version(self.distribution)}",
            lambda k, ef: lambda query: search(query[None], k, ef, num_threads=1)[0],
            lambda k, ef: lambda queries: search(queries, k, ef, num_threads=CPUS)[0],
        )


class Svs(Peer):
    """Vamana on float16. Its compressed forms, LVQ and LeanVec, run on Intel's CPUs only."""

    module, distribution = "svs", "scalable-vs"

    def _distance(self) -> Any:
        import svs

        return svs.DistanceType.L2 if self.data.metric == "l2" else svs.DistanceType.MIP

    def _parts(self) -> list[str]:
        return [str(self.folder / part) for part in ("config", "graph", "data")]

    def build(self) -> Any:
        import svs

        vectors = self.data.plain().astype(np.float16)
        return svs.Vamana.build(svs.VamanaBuildParameters(), vectors, self._distance(), CPUS)

    def save(self, index: Any) -> None:
        index.save(*self._parts())

    def load(self, name: str) -> Entrant:
        import svs

        config, graph, vectors = self._parts()
        loaders = svs.GraphLoader(graph), svs.VectorDataLoader(vectors, svs.float16, self.dim)
        index = svs.Vamana(config, *loaders, self._distance())

        def on(threads: int) -> Searcher:
            def searcher(k: int, effort: int) -> Search:
                index.num_threads, index.search_window_size = threads, effort
                return lambda query: index.search(query, k)[0]

            return searcher

        return Entrant(name, version(self.distribution), on(1), on(CPUS))


class Vsag(Peer):
    """HGraph on uniform 8-bit codes, reordered on floats."""

    module, distribution = "pyvsag", "pyvsag"

    def _empty(self) -> Any:
        import pyvsag

        pyvsag.set_logger_off()
        graph = {
            "base_quantization_type": "sq8_uniform",
            "use_reorder": True,
            "precise_quantization_type": "fp32",
            "max_degree": 32,
            "ef_construction": 200,
            "build_thread_count": CPUS,
        }
        metric = "l2" if self.data.metric == "l2" else "ip"
        settings = {"dtype": "float32", "metric_type": metric, "dim": self.dim}
        return pyvsag.Index("hgraph", json.dumps({**settings, "index_param": graph}))

    def build(self) -> Any:
        index = self._empty()
        index.build(self.data.plain().ravel(), np.arange(self.rows), self.rows, self.dim)
        return index

    def load(self, name: str) -> Entrant:
        index = self._empty()
        index.load(self.file)

        def searcher(k: int, effort: int) -> Search:
            settings = json.dumps({"hgraph": {"ef_search": min(effort, max(1000, 100 * k))}})
            return lambda query: index.knn_search(query, k, settings)[0]

        return Entrant(name, version(self.distribution), searcher)  # it has no call for a batch


class Scann(Peer):
    module, distribution = "scann", "scann"

    def build(self) -> Any:
        import scann

        l2 = self.data.metric == "l2"
        builder = scann.scann_ops_pybind.builder(
            self.data.plain(), 10, "squared_l2" if l2 else "dot_product"
        )
        builder.set_n_training_threads(CPUS)
        builder.tree(2 * math.isqrt(self.rows), 10, training_sample_size=250_000)
        builder.score_ah(2, anisotropic_quantization_threshold=math.nan if l2 else 0.2)
        return builder.reorder(100).build()

    def save(self, index: Any) -> None:
        index.serialize(str(self.folder))

    def load(self, name: str) -> Entrant:
        import scann

        index = scann.scann_ops_pybind.load_searcher(str(self.folder))
        index.set_num_threads(CPUS)

        def by(search: Any) -> Searcher:
            def searcher(k: int, effort: int) -> Search:
                lists, candidates = _lists_and_candidates(k, effort)
                return lambda query: search(query, k, candidates, lists)[0]

            return searcher

        return Entrant(
            name, version(self.distribution), by(index.search), by(index.search_batched_parallel)
        )


PEERS: dict[str, type[Peer]] = {
    "hnswlib": Hnswlib,
    "faiss-hnsw": FaissHnsw,
    "faiss-hnsw-8bit": FaissHnsw8Bit,
    "faiss-fast-scan": FaissFastScan,
    "USearch": USearch,
    "SymphonyQG": SymphonyQG,
    "SVS": Svs,
    "VSAG": Vsag,
    "ScaNN": Scann,
}
