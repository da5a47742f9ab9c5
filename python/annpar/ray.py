"""One index over the machines of a Ray cluster. It needs the extra `annpar[ray]`."""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike, NDArray

from annpar import _exit, _inputs
from annpar._errors import Error
from annpar._index import files as _files
from annpar._index import queue as _queue
from annpar._index.filters import Filter, Ids
from annpar._index.loading import load
from annpar._index.neighbors import Neighbors
from annpar._progress import Bar
from annpar._ray import batches, folder
from annpar._ray.actors import FIXED_OPTIONS, Actors, Origin, Placement, ShardLostError
from annpar._ray.layout import KINDS, MAX_SHARDS, Layout
from annpar._ray.searching import Searcher, float_rows
from annpar._ray.shard import Batch

__all__ = ["ShardLostError", "ShardedIndex"]

_exit.run_before_those_so_far()  # Ray's own handler ends the actors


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

    _blob = b""  # this and `_paths` are as in `BaseIndex`
    _mapped_save: str | None = None
    _outdated_in: Path | None = None  # the folder in which a later save has spared the mapped one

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
        dim = _inputs.whole_number("dim", dim, 1, _inputs.MAX_DIM)
        shards = _inputs.whole_number("shards", shards, 1, MAX_SHARDS)
        kind = ("graph" if device == "cpu" else "ivf") if kind is None else kind
        _inputs.choice("kind", kind, list(KINDS))
        _check_device(kind, device)
        with KINDS[kind](dim, metric, **settings) as trial:
            dtype = trial.stats().get("dtype", "float32")
        if kind == "ivf":
            settings["device"] = device
        origins = [partial(KINDS[kind], dim, metric, **settings)] * shards
        layout = Layout(shards, kind, dim, metric, dtype, device)
        self._open(layout, _placement(actor_options, start_timeout), origins, None)

    def _open(
        self, layout: Layout, placement: Placement, origins: Sequence[Origin], largest: int | None
    ) -> None:
        self._layout, self._largest_id = layout, largest
        self._paths: set[str] = set()
        self._actors = Actors(origins, placement, layout.device == "cuda")
        self._searcher = Searcher(layout, self._actors)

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
        return self._write("add", vectors, ids, column, threads, progress)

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
        return self._write("upsert", vectors, ids, column, threads, progress)

    def _write(
        self, verb: str, vectors: Any, ids: Any, column: Any, threads: Any, progress: Any
    ) -> NDArray[np.int64]:
        limit = _inputs.optional_count("threads", threads) or None
        progress = _inputs.optional_flag("progress", progress)
        self._actors.usable()
        source = batches.source_of(vectors, ids, column)
        if source.ids is None and verb == "upsert":
            raise TypeError("ids is None; expected the ids to add or replace")
        with self._actors.turn():
            assigned = self._next_ids(source.count) if source.ids is None else source.ids
            rows, places = source.by_shard(self._layout, assigned), self._layout.places(assigned)
            if source.ids is not None:
                if verb == "add":
                    self._require_absent(assigned, places)
                _require_distinct(assigned)
            own = {
                shard: Batch(verb, assigned[places[shard]], rows[shard], limit) for shard in places
            }
            before = self._largest_id
            if source.count and (before is None or assigned.max() > before):
                self._largest_id = int(assigned.max())  # first, since Ctrl-C can come at any time
            with closing(Bar(source.count, progress, "vectors")) as bar:
                try:
                    self._actors.write(own, bar)
                except Exception:
                    self._largest_id = before
                    raise
                bar.show(source.count)
        return assigned

    def _next_ids(self, count: int) -> NDArray[np.int64]:
        last = -1 if self._largest_id is None else self._largest_id
        if last + count > _inputs.INT64_MAX:
            raise ValueError(f"ids would go on from {last}, past int64; give ids")
        return np.arange(1, count + 1, dtype=np.int64) + last

    def _require_absent(self, ids: NDArray[np.int64], places: dict[int, Any]) -> None:
        found = self._actors.ask("contains", {shard: (ids[places[shard]],) for shard in places})
        if rows := [places[shard][there.argmax()] for shard, there in found.items() if there.any()]:
            row = min(rows)
            raise ValueError(
                f"ids row {row}: id {ids[row]} is already in the index; upsert replaces"
            )

    def remove(self, ids: Ids, *, threads: int | None = None) -> int:
        """Remove vectors, and return how many there were. Unknown ids are passed over."""
        wanted = _inputs.id_collection(ids, "ids")
        places = self._layout.places(wanted)
        limit = _inputs.optional_count("threads", threads)
        batches = {n: Batch("remove", wanted[places[n]], threads=limit) for n in places}
        with self._actors.turn():
            return self._actors.write(batches)

    def compact(self, *, threads: int | None = None) -> None:
        """Give back the space of removed vectors, and restore the fastest layout."""
        self._actors.ask_all("maintain", "compact", _inputs.optional_count("threads", threads))

    def tune(self, queries: ArrayLike, *, threads: int | None = None) -> None:
        """Make `recall` hold for queries like these, too."""
        self._teach("tune", "queries", queries, threads)

    def train(self, sample: ArrayLike, *, threads: int | None = None) -> None:
        """Give IVF shards their centroids from a sample. This is never needed."""
        if self._layout.kind != "ivf":
            raise TypeError("the shards are graphs, which have no training")
        self._teach("train", "sample", sample, threads)

    def _teach(self, method: str, name: str, rows: ArrayLike, threads: int | None) -> None:
        limit = _inputs.optional_count("threads", threads)
        with self._actors.turn():
            sample = ray.put(float_rows(name, rows, self.dim))
            self._actors.ask_all("maintain", method, limit, sample, changes=True)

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
        flat = wanted.reshape(-1)
        places, vectors = (
            self._layout.places(flat),
            np.empty((len(flat), self.dim), self._layout.dtype),
        )
        found = self._actors.ask("call", {shard: ("get", flat[places[shard]]) for shard in places})
        for shard, own in found.items():
            vectors[places[shard]] = own
        return vectors.reshape(*wanted.shape, self.dim)

    def ids(self) -> NDArray[np.int64]:
        """Every id, in ascending order."""
        return np.sort(np.concatenate(self._actors.ask_all("call", "ids")))

    def stats(self) -> dict[str, Any]:
        """The settings and the totals, and under "shards" the `stats()` and place of each."""
        each = self._actors.ask_all("stats")
        totals = {key: sum(own[key] for own in each) for key in ("size", "removed", "bytes")}
        return {**totals, **vars(self._layout), "shards": each}

    def save(self, path: _files.PathLike) -> None:
        """Write to a folder that all nodes share. Whatever happens, it holds one whole save."""
        place = _path(path)
        with _queue.saving(self), self._actors.turn():
            manifest = folder.Manifest(self._layout, self._largest_id, self._blob.decode())
            folder.save(place, manifest, self._actors, self._mapped_save)
            self._paths.add(os.path.realpath(place))
            if self._mapped_save and (place / self._mapped_save).exists():
                self._outdated_in = place

    @classmethod
    def load(
        cls,
        path: _files.PathLike,
        *,
        mmap: bool = False,
        device: str | None = None,
        pool_bytes: int | None = None,
        actor_options: Mapping[str, Any] | None = None,
        start_timeout: float = 120,
    ) -> "ShardedIndex":
        """Open a saved folder on new actors, each of which calls `annpar.load` on its file."""
        place, placement = _path(path), _placement(actor_options, start_timeout)
        with folder.locked(place, writing=False):
            manifest = folder.read(place)
            layout = manifest.layout if device is None else replace(manifest.layout, device=device)
            _check_device(layout.kind, layout.device)
            opener = partial(load, mmap=mmap, device=layout.device, pool_bytes=pool_bytes)
            index = cls.__new__(cls)
            origins = [partial(opener, file) for file in manifest.files(place)]
            index._open(layout, placement, origins, manifest.largest_id)
        index._paths.add(os.path.realpath(place))
        index._blob, index._mapped_save = manifest.blob.encode(), manifest.save if mmap else None
        return index

    def _write_lock(self) -> AbstractContextManager[None]:
        return self._actors.turn()

    def _change_blob(self, changed: Callable[[bytes], bytes]) -> None:
        with self._actors.turn():
            self._blob = changed(self._blob)

    def close(self) -> None:
        """End the actors, once a running write has. Later calls raise ValueError."""
        ends_actors = self._actors.are_own
        self._actors.close()
        if ends_actors and self._outdated_in:  # it may hold vectors that have been removed since
            folder.delete_earlier_saves(self._outdated_in)

    def __len__(self) -> int:
        return int(sum(self._actors.ask_all("call", "__len__")))

    def __contains__(self, id: object) -> bool:
        try:
            wanted = _inputs.id_array(id)
        except (TypeError, ValueError):
            return False
        if wanted.ndim:
            return False
        [shard] = self._layout.places(wanted.reshape(1))
        return bool(self._actors.ask("contains", {shard: (wanted.reshape(1),)})[shard][0])

    def __enter__(self) -> "ShardedIndex":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        _queue.before_pickling(self)
        with self._actors.turn():
            settings = self._layout, self._actors.placement, self._largest_id, self._blob
            return *settings, self._actors.ask_all("pickled")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        layout, placement, largest_id, self._blob, shards = state
        self._open(layout, placement, [partial(pickle.loads, own) for own in shards], largest_id)
        self._actors.set_origins([None] * layout.shards)  # so that this process keeps no copy

    def __repr__(self) -> str:
        try:
            size = f"of {len(self):,} vectors"
        except (ValueError, Error) as error:
            return f"<annpar.ray.ShardedIndex: {error}>"
        shown = ("dim", "metric", "shards", "kind", "device")
        settings = ", ".join(f"{key}={getattr(self._layout, key)!r}" for key in shown)
        return f"<annpar.ray.ShardedIndex {size}, {settings}>"


def _path(path: _files.PathLike) -> Path:
    """Actors have another working directory."""
    return Path(os.path.abspath(os.fsdecode(path)))


def _check_device(kind: str, device: Any) -> None:
    _inputs.choice("device", device, ("cpu", "cuda") if kind == "ivf" else ("cpu",))


def _placement(actor_options: Any, start_timeout: Any) -> Placement:
    if actor_options is not None and not isinstance(actor_options, Mapping):
        raise TypeError(f"actor_options is a {type(actor_options).__name__}; expected a dict")
    options = dict(actor_options or {})
    if own := sorted(options.keys() & {*FIXED_OPTIONS, "name", "lifetime"}):
        raise ValueError(f"actor_options has {own[0]!r}, which is the index's own to set")
    return Placement(options, _inputs.seconds("start_timeout", start_timeout))


def _require_distinct(ids: NDArray[np.int64]) -> None:
    ordered = np.sort(ids)
    if len(twins := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, second = np.flatnonzero(ids == twins[0])[:2]
        raise ValueError(
            f"ids rows {first} and {second} are both {twins[0]}; expected each id once"
        )
