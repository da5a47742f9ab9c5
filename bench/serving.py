"""The indexes in the mixed-load benchmark. Each takes batches from an `Ingestor`."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from annpar._index.protocols import Writable
from bench import ivf, libraries
from bench.datasets import Dataset
from bench.entrants import Entrant, Search
from bench.libraries import UnavailableError

SPARE_ROWS = 1_000_000


@dataclass
class Server:
    index: Any
    entrant: Entrant


class _Peer(Writable):
    """Another library's index, as an `Ingestor` needs it. Its calls take turns. All are flat."""

    dim = None

    def __init__(self, add: Callable[[np.ndarray, np.ndarray], object]) -> None:
        self._add, self._lock = add, threading.Lock()

    def stats(self) -> dict[str, Any]:
        return {"metric": "l2"}

    def _write_lock(self) -> AbstractContextManager[object]:
        """It is never saved, so no save has to be kept apart from a batch."""
        return nullcontext()

    def upsert(self, vectors: np.ndarray, ids: list[int], **options: object) -> None:
        with self._lock:
            self._add(vectors, np.array(ids))

    def remove(self, ids: list[int], **options: object) -> int:
        raise NotImplementedError("the benchmark removes nothing")

    def server(self, search: Callable[[np.ndarray, int, int], Any]) -> Server:
        def searcher(k: int, effort: int) -> Search:
            def locked(query: np.ndarray) -> Any:
                with self._lock:
                    return search(query[None], k, effort)

            return locked

        return Server(self, Entrant("", "", searcher))


def _require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UnavailableError(f"{' and '.join(missing)} not installed")


def _annpar(data: Dataset, device: str, codes: str) -> Server:
    index = ivf.annpar_ivf(data, codes, device=device)
    return Server(index, ivf.annpar_entrant(index))


def _one_stream(data: Dataset, device: str, codes: str) -> Server:
    """A build of the library with the tag `baseline`."""
    libraries.build("baseline")
    libraries.use("baseline")
    return _annpar(data, device, codes)


def _harness(data: Dataset, device: str, codes: str) -> Server:
    """It knows the answers and stores nothing, so it shows what the benchmark itself adds."""
    answers = {query.tobytes(): row for query, row in zip(data.queries, data.truth, strict=True)}
    peer = _Peer(lambda vectors, ids: None)
    return peer.server(lambda queries, k, effort: answers[queries.tobytes()][:k])


def _torch(data: Dataset, device: str, codes: str) -> Server:
    _require("torch")
    import torch

    size, dim = data.vectors.shape
    rows = torch.empty((size + SPARE_ROWS, dim), device=device)
    offsets, count = torch.zeros(len(rows), device=device), 0

    def add(vectors: np.ndarray, ids: object) -> None:
        nonlocal count
        new = torch.tensor(data.plain(vectors), device=device)
        rows[count : count + len(new)] = new
        if data.metric == "l2":
            offsets[count : count + len(new)] = -(new * new).sum(dim=1) / 2
        count += len(new)

    def search(queries: np.ndarray, k: int, effort: int) -> Any:
        nearness = torch.addmv(
            offsets[:count], rows[:count], torch.tensor(queries[0], device=device)
        )
        return nearness.topk(k).indices.cpu().numpy()

    add(data.vectors, None)
    return _Peer(add).server(search)


def _lists(data: Dataset) -> int:
    return max(min(1024, len(data.vectors) // 39), 1)


def _faiss(data: Dataset, device: str, codes: str) -> Server:
    _require("faiss")
    import faiss

    metric = faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(data.vectors.shape[1], f"IVF{_lists(data)},Flat", metric)
    if device != "cpu":
        if not faiss.get_num_gpus():
            raise UnavailableError("faiss-gpu not installed")
        number = int(device.partition(":")[2] or 0)
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), number, index)
    index.train(data.plain())
    index.add(data.plain())

    def search(queries: np.ndarray, k: int, effort: int) -> Any:
        index.nprobe = effort
        return index.search(queries, k)[1]

    return _Peer(lambda vectors, ids: index.add(data.plain(vectors))).server(search)


def _cuvs(data: Dataset, device: str, codes: str) -> Server:
    _require("cuvs", "cupy")
    import cupy
    import rmm
    from cuvs.common import Resources
    from cuvs.neighbors import ivf_flat

    if device not in ("cuda", "cuda:0"):
        raise UnavailableError("choose its GPU by CUDA_VISIBLE_DEVICES")
    rmm.reinitialize(pool_allocator=True)
    metric, shared = "sqeuclidean" if data.metric == "l2" else "inner_product", Resources()
    settings = ivf_flat.IndexParams(n_lists=_lists(data), metric=metric)
    index = ivf_flat.build(settings, cupy.asarray(data.plain()))
    probing = functools.cache(lambda effort: ivf_flat.SearchParams(n_probes=effort))

    def add(vectors: np.ndarray, ids: np.ndarray) -> None:
        rows, numbers = cupy.asarray(data.plain(vectors)), cupy.asarray(ids)
        ivf_flat.extend(index, rows, numbers, resources=shared)
        shared.sync()

    def search(queries: np.ndarray, k: int, effort: int) -> Any:
        sent = cupy.asarray(queries)
        _, found = ivf_flat.search(probing(effort), index, sent, k, resources=shared)
        shared.sync()
        return cupy.asarray(found).get()

    return _Peer(add).server(search)


SERVERS = {
    "annpar": _annpar,
    "harness": _harness,
    "one-stream": _one_stream,
    "torch": _torch,
    "faiss": _faiss,
    "cuvs": _cuvs,
}
