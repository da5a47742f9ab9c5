"""One index over the machines of a Ray cluster. It needs the extra `annpar[ray]`."""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike, NDArray

from annpar import _exit, _inputs
from annpar._errors import Error
from annpar._index import protocols, queue
from annpar._index.filters import Filter, Ids
from annpar._index.loading import load
from annpar._index.neighbors import Neighbors
from annpar._inputs import paths
from annpar._inputs.paths import PathLike
from annpar._ray import folder
from annpar._ray.actors import Actors, Origin, Placement, ShardLostError, checked_placement
from annpar._ray.ids import are_present
from annpar._ray.layout import KINDS, MAX_SHARDS, Layout, check_device
from annpar._ray.searching import Searcher, float_rows
from annpar._ray.writing import Writer

__all__ = ["ShardLostError", "ShardedIndex"]

_exit.run_before_those_so_far()  # Ray's own handler ends the actors.


class ShardedIndex:
    """An index whose ids are spread by hash over Ray actors. Any number of threads may share it.

    It has the verbs of `Index`. A write reaches every shard or none, and an answer comes from
    all of them. A shard that dies is restored from the last `save`. If it had been written to
    since, every call raises `ShardLostError`.

    Args:
        dim: Values in each vector, 1 to 65,536.
        metric: "l2" (squared Euclidean), "cosine" (1 - cosine) or "ip" (1 - dot product).
        shards: How many actors, up to 4,096. It cannot be changed.
        kind: "graph" gives each an `Index`, and "ivf" an `IVFIndex`. None follows the device.
        device: "cpu", or "cuda" for a GPU each.
        actor_options: Ray's options for each actor, such as `num_cpus`, `memory` or `resources`.
        start_timeout: The seconds to wait for Ray to find room for an actor.
        settings: The other arguments of each shard's index, such as `dtype` or `codes`.
    """

    _blob = b""  # `protocols.Resumable` describes this and `_paths`.
    _mapped_save: str | None = None  # The shards have mapped the files of this save.
    _outdated_in: Path | None = None  # A later save to this folder has spared the mapped one.

    def __init__(
        self,
        dim: int,
        metric: str = "l2",
        *,
        shards: int,
        kind: str | None = None,
        device: str = "cpu",
        actor_options: Mapping[str, Any] | None = None,
        start_timeout: float = 120,
        **settings: Any,
    ) -> None:
        dim = _inputs.dimension("dim", dim)
        shards = _inputs.whole_number("shards", shards, 1, MAX_SHARDS)
        if kind is None:
            kind = "graph" if device == "cpu" else "ivf"
        _inputs.choice("kind", kind, list(KINDS))
        check_device(kind, device)
        # An empty index on the CPU checks the settings before any actor starts.
        with KINDS[kind](dim, metric, **settings) as empty:
            dtype = protocols.dtype_in(empty.stats())
        if kind == "ivf":
            settings["device"] = device

        layout = Layout(shards, kind, dim, metric, dtype, device)
        placement = checked_placement(actor_options, start_timeout)
        origin = partial(KINDS[kind], dim, metric, **settings)
        self._open(layout, placement, [origin] * shards, largest_id=None)

    def _open(
        self,
        layout: Layout,
        placement: Placement,
        origins: Sequence[Origin],
        largest_id: int | None,
    ) -> None:
        self._layout = layout
        self._paths: set[str] = set()
        self._actors = Actors(origins, placement, on_gpu=layout.device == "cuda")
        self._searcher = Searcher(layout, self._actors)
        self._writer = Writer(layout, self._actors, largest_id)

    @property
    def dim(self) -> int:
        return self._layout.dim

    @property
    def metric(self) -> str:
        return self._layout.metric

    def add(
        self,
        vectors: Any,
        ids: ArrayLike | str | None = None,
        *,
        column: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> NDArray[np.int64]:
        """Add vectors, and return their ids. A call that fails or is interrupted adds none.

        Args:
            vectors: Shape (dim,) or (rows, dim), or a Ray Dataset, whose vectors go straight
                to the shards.
            ids: Distinct int64 values not yet in the index, or a Dataset's column of them. None
                is its column "id" if it has one, or else goes on from the largest id ever used.
            column: A Dataset's column of vectors. None is the only one beside the ids.
            threads: An upper limit for each shard. None is its share of its machine.
            progress: Whether to show a bar. None shows one after a second, on a terminal
                or in a notebook.
        """
        return self._writer.put("add", vectors, ids, column, threads, progress)

    def upsert(
        self,
        vectors: Any,
        ids: ArrayLike | str | None = None,
        *,
        column: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> NDArray[np.int64]:
        """Like `add`, but replace the vector of any id that is already there."""
        return self._writer.put("upsert", vectors, ids, column, threads, progress)

    def remove(self, ids: Ids, *, threads: int | None = None) -> int:
        """Remove vectors, and return how many there were. Unknown ids are passed over."""
        return self._writer.remove(ids, threads)

    def compact(self, *, threads: int | None = None) -> None:
        """Give back the space of removed vectors, and restore the fastest layout."""
        self._actors.ask_all("maintain", "compact", _inputs.optional_count("threads", threads))

    def tune(self, queries: ArrayLike, *, threads: int | None = None) -> None:
        """Make `recall` hold for queries like these, too."""
        self._call_with_rows("tune", "queries", queries, threads)

    def train(self, sample: ArrayLike, *, threads: int | None = None) -> None:
        """Give IVF shards their centroids from a sample. This is never needed."""
        if self._layout.kind != "ivf":
            raise TypeError("the shards are graphs, which have no training")
        self._call_with_rows("train", "sample", sample, threads)

    def _call_with_rows(self, method: str, name: str, rows: ArrayLike, threads: int | None) -> None:
        """Give every shard the same rows, which the user has passed as the argument `name`."""
        threads = _inputs.optional_count("threads", threads)
        with self._actors.turn():
            reference = ray.put(float_rows(name, rows, self.dim))
            self._actors.ask_all("maintain", method, threads, reference, changes=True)

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        threads: int | None = None,
        recall: float | None = None,
        ef: int | None = None,
        probes: int | None = None,
        filter: Filter | Ids | None = None,
        exact: bool = False,
        timeout: float | None = None,
        iqan: str = "owners",
    ) -> Neighbors:
        """Find the nearest vectors of all shards, as `Index.search` or `IVFIndex.search` does.

        `threads`, `ef`, `probes` and `timeout` are for each shard.
        """
        effort = {"recall": recall, "ef": ef, "probes": probes, "exact": exact}
        arguments = {"k": k, "threads": threads, "timeout": timeout, "iqan": iqan, **effort}
        return self._searcher.search(queries, arguments, filter)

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
        """Find the vectors at a distance of at most `radius`, as `Index.within` does."""
        arguments = {"threads": threads, "recall": recall, "exact": exact}
        radius = _inputs.real_number("radius", radius)
        return self._searcher.within(queries, radius, arguments, filter)

    def get(self, ids: ArrayLike) -> NDArray[Any]:
        """The stored vectors with the given ids. One id gives shape (dim,)."""
        wanted = _inputs.id_array(ids)
        id_list = wanted.reshape(-1)
        shard_rows = self._layout.rows_by_shard(id_list)
        calls = {shard: ("get", id_list[rows]) for shard, rows in shard_rows.items()}
        vectors = np.empty((len(id_list), self.dim), self._layout.dtype)
        for shard, answer in self._actors.ask("call", calls).items():
            vectors[shard_rows[shard]] = answer
        return vectors.reshape(*wanted.shape, self.dim)

    def ids(self) -> NDArray[np.int64]:
        """Every id, in ascending order."""
        return np.sort(np.concatenate(self._actors.ask_all("call", "ids")))

    def stats(self) -> dict[str, Any]:
        """The settings and the totals, and under "shards" the `stats()` and place of each."""
        shards = self._actors.ask_all("stats")
        totals = {key: sum(shard[key] for shard in shards) for key in ("size", "removed", "bytes")}
        return {**totals, **vars(self._layout), "shards": shards}

    def save(self, path: PathLike) -> None:
        """Write to a folder that all nodes share. Whatever happens, it holds one whole save."""
        root = Path(paths.absolute(path))  # The actors have another working directory.
        with queue.saving(self), self._actors.turn():
            manifest = folder.Manifest(self._layout, self._writer.largest_id, self._blob.decode())
            folder.save(root, manifest, self._actors, self._mapped_save)
            self._paths.add(os.path.realpath(root))
            if self._mapped_save and (root / self._mapped_save).exists():
                self._outdated_in = root

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        mmap: bool = False,
        device: str | None = None,
        pool_bytes: int | None = None,
        actor_options: Mapping[str, Any] | None = None,
        start_timeout: float = 120,
    ) -> "ShardedIndex":
        """Open a saved folder on new actors, each of which calls `annpar.load` on its file."""
        root = Path(paths.absolute(path))
        placement = checked_placement(actor_options, start_timeout)
        with folder.locked(root, writing=False):
            manifest = folder.read(root)
            layout = manifest.layout if device is None else replace(manifest.layout, device=device)
            check_device(layout.kind, layout.device)
            load_shard = partial(load, mmap=mmap, device=layout.device, pool_bytes=pool_bytes)
            origins = [partial(load_shard, file) for file in manifest.files(root)]
            index = cls.__new__(cls)
            index._open(layout, placement, origins, manifest.largest_id)
        index._paths.add(os.path.realpath(root))
        index._blob = manifest.blob.encode()
        index._mapped_save = manifest.save if mmap else None
        return index

    def _write_lock(self) -> AbstractContextManager[None]:
        return self._actors.turn()

    def _change_blob(self, change: Callable[[bytes], bytes]) -> None:
        with self._write_lock():
            self._blob = change(self._blob)

    def close(self) -> None:
        """End the actors, once a running write has. Later calls raise ValueError."""
        ends_actors = self._actors.are_own
        self._actors.close()
        if ends_actors and self._outdated_in:  # The mapped save may hold removed vectors.
            folder.delete_earlier_saves(self._outdated_in)

    def __len__(self) -> int:
        return int(sum(self._actors.ask_all("call", "__len__")))

    def __contains__(self, id: object) -> bool:
        ids = _inputs.id_if_one(id)
        if ids is None:
            return False
        return bool(are_present(self._actors, ids, self._layout.rows_by_shard(ids))[0])

    def __enter__(self) -> "ShardedIndex":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        queue.before_pickling(self)
        with self._actors.turn():
            shards = self._actors.ask_all("pickled")
            return self._layout, self._actors.placement, self._writer.largest_id, self._blob, shards

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        layout, placement, largest_id, blob, shards = state
        self._blob = blob
        origins = [partial(pickle.loads, shard) for shard in shards]
        self._open(layout, placement, origins, largest_id)
        self._actors.set_origins([None] * layout.shards)  # This process must keep no copy.

    def __repr__(self) -> str:
        try:
            size = f"of {len(self):,} vectors"
        except (ValueError, Error) as error:
            return f"<annpar.ray.ShardedIndex: {error}>"
        shown = ("dim", "metric", "shards", "kind", "device")
        settings = ", ".join(f"{key}={getattr(self._layout, key)!r}" for key in shown)
        return f"<annpar.ray.ShardedIndex {size}, {settings}>"
