"""Checks a write, and gives each shard its part of it."""

from contextlib import closing
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from annpar import _inputs
from annpar._progress import Bar
from annpar._ray import batches
from annpar._ray.actors import Actors
from annpar._ray.ids import following, require_absent, require_distinct
from annpar._ray.layout import Layout
from annpar._ray.shard import Batch


class Writer:
    def __init__(self, layout: Layout, actors: Actors, largest_id: int | None) -> None:
        self._layout = layout
        self._actors = actors
        self.largest_id = largest_id  # It is the largest ever used, and changes only in a turn.

    def put(
        self,
        verb: Literal["add", "upsert"],
        vectors: Any,
        ids: Any,
        column: str | None,
        threads: int | None,
        progress: bool | None,
    ) -> NDArray[np.int64]:
        threads = _inputs.optional_count("threads", threads) or None
        progress = _inputs.optional_flag("progress", progress)
        self._actors.usable()  # A closed index is refused before a Dataset is computed.
        source = batches.source_of(vectors, ids, column)
        if source.ids is None and verb == "upsert":
            raise TypeError("ids is None; expected the ids to add or replace")

        with self._actors.turn():
            assigned = source.ids
            if assigned is None:
                assigned = following(self.largest_id, source.count)
            shard_vectors = source.by_shard(self._layout, assigned)
            shard_rows = self._layout.rows_by_shard(assigned)
            if source.ids is not None:
                if verb == "add":
                    require_absent(self._actors, assigned, shard_rows)
                require_distinct(assigned)
            shard_batches = {
                shard: Batch(verb, assigned[rows], shard_vectors[shard], threads)
                for shard, rows in shard_rows.items()
            }
            self._send(shard_batches, assigned, progress)
        return assigned

    def _send(
        self, shard_batches: dict[int, Batch], ids: NDArray[np.int64], progress: bool | None
    ) -> None:
        # The largest id rises before the write, since Ctrl-C can come just after that has landed.
        before = self.largest_id
        if len(ids):
            largest = int(ids.max())
            self.largest_id = largest if before is None else max(largest, before)
        with closing(Bar(len(ids), progress, "vectors")) as bar:
            try:
                self._actors.write(shard_batches, bar)
            except Exception:
                self.largest_id = before
                raise
            bar.show(len(ids))

    def remove(self, ids: Any, threads: int | None) -> int:
        wanted = _inputs.id_collection(ids, "ids")
        threads = _inputs.optional_count("threads", threads) or None
        shard_batches = {
            shard: Batch("remove", wanted[rows], threads=threads)
            for shard, rows in self._layout.rows_by_shard(wanted).items()
        }
        with self._actors.turn():
            return self._actors.write(shard_batches)
