"""The verbs that every kind of index has."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import display, files, neighbors, queue, searches, writes
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._index.searches import options_if_short
from annpar._inputs import gpu_arrays
from annpar._inputs.paths import PathLike
from annpar._inputs.rows import CHUNK_VALUES
from annpar._native import devices
from annpar._native.header import (
    DTYPES,
    FLOATS,
    INT64S,
    METRICS,
    Config,
    SearchOptions,
    Stats,
    from_buffer,
    text_of,
)
from annpar._native.index import IndexHandle

# `_open` sets these, so a pickle leaves them out.
_OWN_ATTRIBUTES = ("_handle", "_reads_per_row", "_is_on_gpu")

# `_search` reaches these with no attribute lookup.
_FLOAT32 = np.dtype(np.float32)
_INT64 = np.dtype(np.int64)
_ndarray = np.ndarray
_new_tuple = tuple.__new__
_empty: Any = np.empty

_Self = TypeVar("_Self", bound="BaseIndex")


class BaseIndex:
    """What `Index` and `IVFIndex` share. Each adds `search`, `_reads_to_add` and `_own_stats`."""

    def _create(self, dim: int | None, metric: str, seed: int, **own_settings: object) -> None:
        config = {
            "dim": 0 if dim is None else _inputs.dimension("dim", dim),
            "metric": _inputs.choice("metric", metric, METRICS),
            "seed": _inputs.whole_number("seed", seed, 0, 2**64 - 1),
            **own_settings,
        }
        handle = IndexHandle()
        handle.create(config)
        self._open(handle)

    def _open(self, handle: IndexHandle) -> None:
        self._handle = handle
        stats = handle.stats()
        self._reads_per_row = self._reads_to_add(stats.config)
        self._is_on_gpu = stats.config.ivf.device != devices.CPU

    def _reads_to_add(self, config: Config) -> int:
        """About how many vectors are read to add one."""
        raise NotImplementedError

    def _own_stats(self, stats: Stats) -> tuple[dict[str, Any], dict[str, int]]:
        """The entries of `stats()` for this kind of index, and the bytes of its own parts."""
        raise NotImplementedError

    @property
    def dim(self) -> int | None:
        """Values in each vector, or None until the first `add` has set it."""
        stats = self._handle.stats()
        return stats.config.dim or None

    @property
    def metric(self) -> str:
        stats = self._handle.stats()
        return METRICS[int(stats.config.metric)]

    def add(
        self,
        vectors: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> NDArray[np.int64]:
        """Add one vector or a batch, and return their ids.

        A refused call changes nothing. An interrupted one keeps a prefix of the rows, or none.

        Args:
            vectors: Shape (dim,) or (rows, dim).
            ids: Any distinct int64 values not yet in the index. None goes on from the
                largest id ever used, or from 0.
            threads: An upper limit; None is all CPUs. The index is the same for any number.
            progress: Whether to show a bar. None shows one after a second, on a terminal
                or in a notebook.
        """
        reads = self._reads_per_row
        return writes.add(self._handle, vectors, ids, threads, progress, reads=reads, replace=False)

    def upsert(
        self,
        vectors: ArrayLike,
        ids: ArrayLike,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> NDArray[np.int64]:
        """Like `add`, but replace the vector of any id that is already there.

        A search meanwhile sees the old vector or the new one, never both or neither.
        """
        reads = self._reads_per_row
        return writes.add(self._handle, vectors, ids, threads, progress, reads=reads, replace=True)

    def remove(self, ids: Ids, *, threads: int | None = None) -> int:
        """Remove vectors, and return how many there were. Unknown ids are passed over."""
        return writes.remove(self._handle, ids, threads)

    def compact(self, *, threads: int | None = None) -> None:
        """Give back the space of removed vectors, and restore the fastest layout."""
        writes.compact(self._handle, threads)

    def tune(self, queries: ArrayLike, *, threads: int | None = None) -> None:
        """Start every search with the effort that such queries need. A few hundred are enough.

        Up to 1,024 are kept, in place of any earlier ones, and used whenever the index
        measures itself again.
        """
        writes.tune(self._handle, queries, threads)

    def _search(
        self,
        queries: Any,
        k: int,
        threads: int | None,
        recall: float | None,
        ef: int | None,
        probes: int | None,
        filter: Any,
        exact: bool,
        timeout: float | None,
        iqan: str = "owners",
    ) -> Neighbors:
        # A whole search can take under 20 microseconds, in which each Python call shows. So one
        # clean query skips all conversion, and goes from here straight to the library.
        handle = self._handle
        native = handle.library
        is_clean = (
            type(queries) is _ndarray
            and (queries.dtype is _FLOAT32 or queries.dtype == _FLOAT32)
            and queries.ndim == 1
            and (filter is None or (type(filter) is Filter and filter._is_small))
            and not native.inherited
        )
        options = None
        if is_clean:
            try:
                dim = len(queries)
                query = from_buffer(FLOATS, queries)
                options = options_if_short(k, threads, recall, ef, probes, exact, timeout, iqan)
            except (TypeError, ValueError):
                pass  # The general path copies a strided query, and names a bad argument.

        if options is not None and dim > 0:
            # The handle is named, since its filter is freed as soon as nothing refers to it.
            filter_handle = None if filter is None else filter._here()
            ids = _empty(k, _INT64)
            distances = _empty(k, _FLOAT32)
            width = native.c.annpar_search(
                handle.number,
                query,
                dim,
                options,
                0 if filter_handle is None else filter_handle.out[0],
                from_buffer(INT64S, ids),
                from_buffer(FLOATS, distances),
                native.message.buffer,
            )
            if width == k:
                return _new_tuple(Neighbors, (ids, distances))
            if width < 0:
                native.fail(width)
            return Neighbors(ids[:width].copy(), distances[:width].copy())

        copy = gpu_arrays.to_host("queries", queries)
        if copy is not None:
            found = self._search(
                copy.values, k, threads, recall, ef, probes, filter, exact, timeout, iqan
            )
            return neighbors.to_gpu(found, copy.gpu) if self._is_on_gpu else found
        options = searches.checked_options(k, threads, recall, ef, probes, exact, timeout, iqan)
        return self._search_with(options, queries, filter)

    def within(
        self,
        queries: ArrayLike,
        radius: float,
        *,
        threads: int | None = None,
        recall: float | None = None,
        filter: Filter | Ids | None = None,
        exact: bool = False,
    ) -> Neighbors | list[Neighbors]:
        """Find the vectors at a distance of at most `radius`, which under l2 is squared.

        A batch gives a list, with an item for each query. The rest is as for `search`.
        """
        options = searches.checked_options(1, threads, recall, exact=exact)
        radius = _inputs.real_number("radius", radius)
        copy = gpu_arrays.to_host("queries", queries)
        if copy is None:
            return self._within_with(options, queries, radius, filter)
        found = self._within_with(options, copy.values, radius, filter)
        if not self._is_on_gpu:
            return found
        if isinstance(found, Neighbors):
            return neighbors.to_gpu(found, copy.gpu)
        return neighbors.all_to_gpu(found, copy.gpu)

    def get(self, ids: ArrayLike) -> NDArray[Any]:
        """The stored vectors with the given ids, in the index's dtype. One id gives shape (dim,).

        float32 comes back bit for bit as added.
        """
        wanted = _inputs.id_array(ids)
        stats = self._handle.stats()
        dim = stats.config.dim
        vectors = np.empty((*wanted.shape, dim), DTYPES[stats.config.dtype])
        id_list = wanted.reshape(-1)
        rows = vectors.reshape(len(id_list), dim)
        step = CHUNK_VALUES // max(dim, 32)
        for start in range(0, len(id_list), step):  # Ctrl-C gets through between the chunks.
            chunk = slice(start, start + step)
            rows[chunk] = self._handle.get(id_list[chunk], dim)
        return vectors

    def ids(self) -> NDArray[np.int64]:
        """Every id, in ascending order."""
        return np.sort(self._handle.ids())

    def stats(self) -> dict[str, Any]:
        """The settings, the size, the bytes by part, and the instruction set and CPUs in use."""
        stats = self._handle.stats()
        own, own_parts = self._own_stats(stats)
        parts = {"vector_bytes": stats.vector_bytes, "id_bytes": stats.id_bytes, **own_parts}
        return {
            "size": stats.count,
            "removed": stats.removed,
            "dim": stats.config.dim or None,
            "metric": METRICS[stats.config.metric],
            "seed": stats.config.seed,
            **own,
            "bytes": sum(parts.values()),
            **parts,
            "upkeep": text_of(stats.upkeep) or None,
            "upkeep_lacks_memory": bool(stats.upkeep_lacks_memory),
            "simd": text_of(stats.simd),
            "cpus": stats.cpus,
        }

    def save(self, path: PathLike) -> None:
        """Write the whole index to a file. Whatever happens, that is the old file or the new."""
        with queue.saving(self):
            files.save(self._handle, path)

    def close(self) -> None:
        """Free the index, once a running write has ended. Later calls raise ValueError."""
        self._handle.close()

    def __len__(self) -> int:
        return int(self._handle.stats().count)

    def __contains__(self, id: object) -> bool:
        ids = _inputs.id_if_one(id)
        return ids is not None and bool(self._contains(ids)[0])

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        added = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        queue.before_pickling(self)
        return {"file": files.Pieces(self._handle), "attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._open(files.from_pieces(state["file"]))

    def __repr__(self) -> str:
        return display.as_text(type(self).__name__, self.stats)

    def _repr_html_(self) -> str | None:
        return display.as_html(type(self).__name__, self.stats)

    # The rest is for the Ingestor, Kafka and Ray. protocols.py says what each does.

    def _write_lock(self) -> AbstractContextManager[object]:
        return self._handle.here().writing

    @property
    def _blob(self) -> bytes:
        return self._handle.blob()

    def _change_blob(self, change: Callable[[bytes], bytes]) -> None:
        with self._write_lock():
            self._handle.set_blob(change(self._blob))

    @property
    def _paths(self) -> set[str]:
        return self._handle.paths

    def _contains(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._handle.contains(ids)

    def _search_with(
        self, options: SearchOptions, queries: ArrayLike, filter: Filter | Ids | None
    ) -> Neighbors:
        return searches.Search(self._handle, options, queries, filter).nearest()

    def _within_with(
        self, options: SearchOptions, queries: ArrayLike, radius: float, filter: Filter | Ids | None
    ) -> Neighbors | list[Neighbors]:
        return searches.Search(self._handle, options, queries, filter).within(radius)
