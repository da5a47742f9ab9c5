"""The verbs that every kind of index has."""

import html
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._errors import CorruptIndexError, DeviceError
from annpar._index import files as _files
from annpar._index import neighbors as _neighbors
from annpar._index import searches as _queries
from annpar._index import writes as _writes
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._inputs import gpu_arrays as _device_input
from annpar._native import devices as _devices
from annpar._native._ffi import ffi
from annpar._native.library import FLOATS, INT64S, IndexHandle

METRICS = ("l2", "cosine", "ip")  # in the order of enum annpar_metric
DTYPES = ("float32", "float16", "uint8", "int8")  # and of enum annpar_dtype
_SHOWN = ("size", "dim", "metric", "graph", "lists", "codes", "dtype", "device", "simd", "cpus")
_OWN_ATTRIBUTES = ("_handle", "_reads_per_row", "_is_on_gpu")

# `_search` reaches these with no attribute lookup.
_FLOAT32 = np.dtype(np.float32)
_INT64 = np.dtype(np.int64)
_ndarray, _new_tuple = np.ndarray, tuple.__new__
_empty: Any = np.empty
_from_buffer, _direct_options = ffi.from_buffer, _queries.direct_options

_Self = TypeVar("_Self", bound="BaseIndex")


class BaseIndex:
    """What `Index` and `IVFIndex` share."""

    def _create(self, dim: int | None, metric: str, seed: int, **own_settings: object) -> None:
        config = {
            "dim": 0 if dim is None else _inputs.whole_number("dim", dim, 1, _inputs.MAX_DIM),
            "metric": _inputs.choice("metric", metric, METRICS),
            "seed": _inputs.whole_number("seed", seed, 0, 2**64 - 1),
            **own_settings,
        }
        handle = IndexHandle()
        handle.library.call("annpar_create", ffi.new("annpar_config *", config), handle.out)
        self._open(handle.opened())

    def _open(self, handle: IndexHandle) -> None:
        self._handle = handle
        stats = _queries.stats(handle)
        self._reads_per_row = self._reads_to_add(stats.config)
        self._is_on_gpu = stats.config.ivf.device != _devices.CPU

    @property
    def _blob(self) -> bytes:
        """A few bytes that are saved with the index: where `annpar.kafka` has got to."""
        return _files.blob(self._handle)

    def _change_blob(self, changed: Callable[[bytes], bytes]) -> None:
        with self._handle.here().writing:
            blob = changed(self._blob)
            self._handle.call("annpar_set_blob", blob, len(blob))

    @property
    def _paths(self) -> set[str]:
        """Where this index was loaded from, and has been saved to."""
        return self._handle.paths

    def _reads_to_add(self, config: Any) -> int:
        """About how many vectors are read to add one."""
        raise NotImplementedError

    def _own_stats(self, stats: Any) -> tuple[dict[str, Any], dict[str, int]]:
        """The entries of `stats()` for this kind of index, and the bytes of its own parts."""
        raise NotImplementedError

    @property
    def dim(self) -> int | None:
        """Values in each vector, or None until the first `add` has set it."""
        return _queries.stats(self._handle).config.dim or None

    @property
    def metric(self) -> str:
        return METRICS[int(_queries.stats(self._handle).config.metric)]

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
        arguments = self._handle, vectors, ids, threads, progress
        return _writes.add(*arguments, reads=self._reads_per_row, replace=False)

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
        arguments = self._handle, vectors, ids, threads, progress
        return _writes.add(*arguments, reads=self._reads_per_row, replace=True)

    def remove(self, ids: Ids, *, threads: int | None = None) -> int:
        """Remove vectors, and return how many there were. Unknown ids are passed over."""
        return _writes.remove(self._handle, ids, threads)

    def compact(self, *, threads: int | None = None) -> None:
        """Give back the space of removed vectors, and restore the fastest layout."""
        _writes.compact(self._handle, threads)

    def tune(self, queries: ArrayLike, *, threads: int | None = None) -> None:
        """Start every search with the effort that such queries need. A few hundred are enough.

        Up to 1,024 are kept, in place of any earlier ones, and used whenever the index
        measures itself again.
        """
        _writes.tune(self._handle, queries, threads)

    def _search(
        self,
        queries: ArrayLike,
        k: int,
        threads: int | None,
        recall: float | None,
        ef: int | None,
        probes: int | None,
        filter: Filter | Ids | None,
        exact: bool,
        timeout: float | None,
        iqan: str = "owners",
    ) -> Neighbors:
        # One clean query skips all conversion: a whole search can take under 20 microseconds.
        handle = self._handle
        native = handle.library
        if (
            type(queries) is _ndarray
            and (queries.dtype is _FLOAT32 or queries.dtype == _FLOAT32)
            and queries.ndim == 1
            and (filter is None or (type(filter) is Filter and filter._is_small))
            and not native.inherited
        ):
            try:
                options = _direct_options(k, threads, recall, ef, probes, exact, timeout, iqan)
                query = _from_buffer(FLOATS, queries)
            except (TypeError, ValueError):  # it is strided, or the general way names the cause
                options = None
            if options is not None and (dim := len(queries)):
                allowed = None if filter is None else filter._here()
                ids, distances = _empty(k, _INT64), _empty(k, _FLOAT32)
                width = native.c.annpar_search(
                    handle.number,
                    query,
                    dim,
                    options,
                    0 if allowed is None else allowed.out[0],
                    _from_buffer(INT64S, ids),
                    _from_buffer(FLOATS, distances),
                    native.message.buffer,
                )
                if width == k:
                    return _new_tuple(Neighbors, (ids, distances))
                if width < 0:
                    native.fail(width)
                return Neighbors(ids[:width].copy(), distances[:width].copy())
        copy = _device_input.to_host("queries", queries)
        if copy is not None:
            arguments = k, threads, recall, ef, probes, filter, exact, timeout, iqan
            found = self._search(copy.values, *arguments)
            return _neighbors.to_gpu([found], copy.gpu)[0] if self._is_on_gpu else found
        options = _queries.options(k, threads, recall, ef, probes, exact, timeout, iqan)
        return _queries.search(handle, queries, options, filter)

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
        options = _queries.options(1, threads, recall, exact=exact)
        radius = _inputs.real_number("radius", radius)
        copy = _device_input.to_host("queries", queries)
        on_host = queries if copy is None else copy.values
        found = _queries.within(self._handle, on_host, radius, options, filter)
        if copy is None or not self._is_on_gpu:
            return found
        if isinstance(found, Neighbors):
            return _neighbors.to_gpu([found], copy.gpu)[0]
        return _neighbors.to_gpu(found, copy.gpu)

    def get(self, ids: ArrayLike) -> NDArray[Any]:
        """The stored vectors with the given ids, in the index's dtype. One id gives shape (dim,).

        float32 comes back bit for bit as added.
        """
        wanted, config = _inputs.id_array(ids), _queries.stats(self._handle).config
        dim = config.dim
        vectors = np.empty((*wanted.shape, dim), DTYPES[config.dtype])
        flat, rows = wanted.reshape(-1), vectors.reshape(wanted.size, dim)
        step = _inputs.CHUNK_VALUES // max(dim, 32)
        for start in range(0, wanted.size, step):  # in parts, so that Ctrl-C gets through
            part = flat[start : start + step]
            floats = np.empty((len(part), dim), np.float32)
            out = _from_buffer(FLOATS, floats)
            self._handle.call("annpar_get", _from_buffer(INT64S, part), len(part), dim, out)
            rows[start : start + step] = floats
        return vectors

    def ids(self) -> NDArray[np.int64]:
        """Every id, in ascending order."""
        ids = np.empty(0, np.int64)
        while True:  # another thread may add between counting and listing
            out = _from_buffer(INT64S, ids)
            count = self._handle.call("annpar_ids", out, len(ids))
            if count <= len(ids):
                return np.sort(ids[:count])
            ids = np.empty(count + count // 16 + 1024, np.int64)

    def stats(self) -> dict[str, Any]:
        """The settings, the size, the bytes by part, and the instruction set and CPUs in use."""
        stats = _queries.stats(self._handle)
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
            "upkeep": ffi.string(stats.upkeep).decode() or None,
            "upkeep_lacks_memory": bool(stats.upkeep_lacks_memory),
            "simd": ffi.string(stats.simd).decode(),
            "cpus": stats.cpus,
        }

    def save(self, path: _files.PathLike) -> None:
        """Write the whole index to a file. Whatever happens, that is the old file or the new."""
        _files.save(self._handle, path)

    def close(self) -> None:
        """Free the index, once a running write has ended. Later calls raise ValueError."""
        self._handle.close()

    def __len__(self) -> int:
        return int(_queries.stats(self._handle).count)

    def __contains__(self, id: object) -> bool:
        try:
            wanted = _inputs.id_array(id)
        except (TypeError, ValueError):
            return False
        return wanted.ndim == 0 and bool(_queries.contains(self._handle, wanted.reshape(1))[0])

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        added = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        return {"file": _files.Pieces(self._handle), "attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._open(_files.from_pieces(state["file"]))

    def __repr__(self) -> str:
        name = f"annpar.{type(self).__name__}"
        try:
            stats = self.stats()
        except ValueError:
            return f"<{name}, closed>"
        except DeviceError:
            return f"<{name}, on a GPU of another process>"
        except CorruptIndexError:
            return f"<{name}, whose mapped file has changed>"
        shown = (f"{key}={stats[key]!r}" for key in ("dim", "metric", "device") if key in stats)
        return f"<{name} of {stats['size']:,} vectors, {', '.join(shown)}>"

    def _repr_html_(self) -> str | None:
        """For notebooks. None has them show the plain `repr`."""
        try:
            stats = self.stats()
        except (ValueError, DeviceError, CorruptIndexError):
            return None
        cells = {key: stats[key] for key in _SHOWN if stats.get(key) is not None}
        cells |= {"size": f"{stats['size']:,}", "memory": f"{stats['bytes'] / 1e6:,.1f} MB"}
        head = "".join(f"<th>{key}</th>" for key in cells)
        body = "".join(f"<td>{html.escape(str(value))}</td>" for value in cells.values())
        name = html.escape(type(self).__name__)
        return f"<b>annpar.{name}</b><table><tr>{head}</tr><tr>{body}</tr></table>"
