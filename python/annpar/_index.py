"""The graph index."""

import threading
import weakref
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from annpar import _inputs, _jobs
from annpar._ffi import ffi
from annpar._native import FLOATS, INT64S, library
from annpar._neighbors import Neighbors

_METRICS = ("l2", "cosine", "ip")  # in the order of enum annpar_metric
_MAX_DIM = 65_536
_FLOAT32 = np.dtype(np.float32)
_INT64 = np.dtype(np.int64)

# Up to this k and ef, one query is quick and its arrays are made before the size is known.
_DIRECT_EFFORT = 16_384
# A call that reads about this many values ends too soon for Ctrl-C or a bar to matter.
_SHORT_VALUES = 200_000_000
# About how many vectors a walk reads for each place in its queue, and the default queue.
_READS_PER_PLACE = 12
_TYPICAL_QUEUE = 200

_from_buffer = ffi.from_buffer
_empty = np.empty
_new_tuple = tuple.__new__


class Index:
    """A graph index that grows as vectors are added. Any number of threads may share it.

    Args:
        dim: Values in each vector, 1 to 65,536. None takes it from the first `add`.
        metric: "l2" (squared Euclidean), "cosine" (1 - cosine) or "ip" (1 - dot product).
        graph: "hnsw".
        degree: The most links that a vector has on the bottom layer, 4 to 512.
        ef_construction: How many candidates its links are chosen from, up to 16,384.
        codes: What a walk reads: "8bit" codes, "none" for the vectors, or "auto".
        dtype: How vectors are stored: "float32".
        seed: The same data, order and seed give the same index.
    """

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "l2",
        *,
        graph: str = "hnsw",
        degree: int = 32,
        ef_construction: int = 200,
        codes: str = "auto",
        dtype: DTypeLike = "float32",
        seed: int = 0,
    ) -> None:
        _inputs.choice("graph", graph, ("hnsw",))
        _inputs.choice("codes", codes, ("auto", "8bit", "none"))
        _inputs.choice("dtype", np.dtype(dtype).name, ("float32",))
        config = {
            "dim": 0 if dim is None else _inputs.whole_number("dim", dim, 1, _MAX_DIM),
            "metric": _inputs.choice("metric", metric, _METRICS),
            "degree": _inputs.whole_number("degree", degree),
            "ef_construction": _inputs.whole_number("ef_construction", ef_construction),
            "use_codes": codes != "none",
            "seed": _inputs.whole_number("seed", seed, 0, 2**64 - 1),
        }
        self._settings: dict[str, Any] = {
            "metric": metric,
            "graph": graph,
            "codes": "none" if codes == "none" else "8bit",
            "dtype": "float32",
            **{name: config[name] for name in ("degree", "ef_construction", "seed")},
        }
        self._library = library()
        handle = ffi.new("annpar_index *")
        self._library.call("annpar_create", ffi.new("annpar_config *", config), handle)
        self._handle: int = handle[0]
        self._finalizer = weakref.finalize(self, self._library.close_index, self._handle)
        self._finalizer.atexit = False  # other threads may still be using the index then
        # The library has its own lock, but Ctrl-C cannot end a wait for that one.
        self._writer = threading.Lock()

    @property
    def dim(self) -> int | None:
        """Values in each vector, or None until the first `add` has set it."""
        return self._stats().dim or None

    @property
    def metric(self) -> str:
        return str(self._settings["metric"])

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
        rows = _inputs.Rows("vectors", vectors)
        given = None if ids is None else _inputs.id_array(ids)
        if given is not None and given.size != rows.count:
            raise ValueError(f"ids has length {given.size}; expected {rows.count}, one per vector")
        thread_limit = _inputs.optional_count("threads", threads)
        progress = None if progress is None else _inputs.flag("progress", progress)
        dim = self._width_of(rows)
        assigned = np.empty(rows.count, np.int64)
        native, c = self._library, self._library.c
        end = c.annpar_add_end

        def work(state: Any) -> None:
            add = ffi.new("annpar_add *")
            id_buffer = ffi.NULL if given is None else _from_buffer(INT64S, given)
            buffers = id_buffer, _from_buffer(INT64S, assigned), add
            try:
                native.call("annpar_add_begin", self._handle, rows.count, dim, *buffers)
                for _, chunk in rows.chunks():
                    if state.cancel:
                        return
                    values = _from_buffer(FLOATS, chunk)
                    native.call("annpar_add_append", add[0], values, chunk.size)
                native.call("annpar_add_commit", add[0], thread_limit, state)
            finally:
                end(add[0])

        queue = max(self._settings["ef_construction"], self._settings["degree"])
        with self._writer:
            short = _is_short(rows, queue * _READS_PER_PLACE)
            _jobs.run(work, short=short, rows=rows.count, progress=progress)
        return assigned

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        threads: int | None = None,
        ef: int | None = None,
        exact: bool = False,
    ) -> Neighbors:
        """Find the nearest vectors, sorted by distance and then by id.

        Args:
            queries: Shape (dim,), which gives arrays of (k,), or (rows, dim).
            k: How many to find. An index with fewer vectors gives them all.
            threads: An upper limit. On one query the threads share the walk. None is one
                thread for one query, and all CPUs for a batch or an exact search.
            ef: The length of the walk's queue: longer is slower and misses less. It is
                raised to k. None is 2 * k + 200, or a scan if that is cheaper.
            exact: Scan every vector, which gives the ground truth.
        """
        # One clean query skips all conversion: a whole search can take under 20 microseconds.
        if (
            type(queries) is np.ndarray
            and queries.dtype is _FLOAT32
            and queries.ndim == 1
            and queries.flags.c_contiguous
            and type(k) is int
            and 0 < k <= _DIRECT_EFFORT
            and (ef is None or (type(ef) is int and 0 < ef <= _DIRECT_EFFORT))
            and (threads is None or (type(threads) is int and 0 < threads <= _DIRECT_EFFORT))
            and exact is False
            and (dim := len(queries))
        ):
            ids, distances = _empty(k, _INT64), _empty(k, _FLOAT32)
            native = self._library
            width = native.c.annpar_search(
                self._handle,
                _from_buffer(FLOATS, queries),
                dim,
                k,
                ef or 0,
                threads or 0,
                _from_buffer(INT64S, ids),
                _from_buffer(FLOATS, distances),
                native.message.buffer,
            )
            if width == k:
                return _new_tuple(Neighbors, (ids, distances))
            if width < 0:
                native.fail(width)
            return Neighbors(ids[:width].copy(), distances[:width].copy())
        return self._search_any(queries, k, threads, ef, exact)

    def _search_any(
        self, queries: ArrayLike, k: int, threads: int | None, ef: int | None, exact: bool
    ) -> Neighbors:
        rows = _inputs.Rows("queries", queries)
        size = len(self)
        width = min(_inputs.whole_number("k", k), size)
        options = ffi.new("annpar_search_options *")
        options.k = places = max(width, 1)
        options.ef = _inputs.optional_count("ef", ef)
        options.threads = _inputs.optional_count("threads", threads)
        options.exact = _inputs.flag("exact", exact)
        if exact and ef is not None:
            raise ValueError("ef and exact=True were both given; an exact search has no queue")
        dim = self._width_of(rows)
        ids = np.empty((rows.count, places), np.int64)
        distances = np.empty((rows.count, places), np.float32)

        def work(state: Any) -> None:
            for options.first_row, chunk in rows.chunks():
                self._library.call(
                    "annpar_search_batch",
                    self._handle,
                    _from_buffer(FLOATS, chunk),
                    len(chunk),
                    dim,
                    options,
                    _from_buffer(INT64S, ids[options.first_row :]),
                    _from_buffer(FLOATS, distances[options.first_row :]),
                    state,
                )

        walked = max(options.ef or _TYPICAL_QUEUE, width) * _READS_PER_PLACE
        short = _is_short(rows, size if exact else min(walked, size))
        _jobs.run(work, short=short, rows=rows.count, progress=False)
        kept = (0 if rows.single else slice(None), slice(width))
        return Neighbors(ids[kept], distances[kept])

    def _width_of(self, rows: _inputs.Rows) -> int:
        return (self.dim or 1) if rows.shapeless else int(rows.dim)

    def get(self, ids: ArrayLike) -> NDArray[np.float32]:
        """The vectors with the given ids, bit for bit as added. One id gives shape (dim,)."""
        wanted = _inputs.id_array(ids)
        dim = self.dim or 0
        vectors = np.empty((*wanted.shape, dim), np.float32)
        id_buffer, out = _from_buffer(INT64S, wanted), _from_buffer(FLOATS, vectors)
        self._library.call("annpar_get", self._handle, id_buffer, wanted.size, dim, out)
        return vectors

    def ids(self) -> NDArray[np.int64]:
        """Every id, in ascending order."""
        ids = np.empty(0, np.int64)
        while True:  # another thread may add between counting and listing
            out = _from_buffer(INT64S, ids)
            count = self._library.call("annpar_ids", self._handle, out, len(ids))
            if count <= len(ids):
                return ids[:count]
            ids = np.empty(count + count // 16 + 1024, np.int64)

    def stats(self) -> dict[str, Any]:
        """The settings, the size, the bytes by part, and the instruction set and CPUs in use."""
        stats = self._stats()
        parts = {part: getattr(stats, f"{part}_bytes") for part in ("vector", "code", "link", "id")}
        return {
            "size": stats.count,
            "dim": stats.dim or None,
            **self._settings,
            "levels": stats.levels,
            "bytes": sum(parts.values()),
            **{f"{part}_bytes": size for part, size in parts.items()},
            "simd": ffi.string(stats.simd).decode(),
            "cpus": stats.cpus,
        }

    def _stats(self) -> Any:
        stats = ffi.new("annpar_stats *")
        self._library.call("annpar_get_stats", self._handle, stats)
        return stats

    def close(self) -> None:
        """Free the index, once a running `add` has ended. Later calls raise ValueError."""
        if not self._library.inherited:
            with self._writer:
                self._finalizer()

    def __len__(self) -> int:
        return int(self._stats().count)

    def __contains__(self, id: object) -> bool:
        try:
            wanted = _inputs.id_array(id)
        except (TypeError, ValueError):
            return False
        return wanted.ndim == 0 and bool(
            self._library.call("annpar_contains", self._handle, int(wanted))
        )

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Index cannot be pickled or copied; add index.get(index.ids()) anew")

    def __repr__(self) -> str:
        if not self._finalizer.alive or self._library.inherited:
            return "<annpar.Index, closed>"
        return f"<annpar.Index of {len(self):,} vectors, dim={self.dim}, metric={self.metric!r}>"


def _is_short(rows: _inputs.Rows, reads_per_row: int) -> bool:
    """Whether work that reads so many vectors for each row is over in a moment."""
    return bool(rows.count * reads_per_row * max(rows.dim, 128) <= _SHORT_VALUES)
