"""Sends a search to every shard, and merges the answers."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs, _queries
from annpar._filter import Filter, Ids
from annpar._neighbors import Neighbors
from annpar._ray.actors import Actors
from annpar._ray.layout import Layout

# Ray would store a larger argument once for each call.
_INLINE_BYTES = 100_000
# A batch is sent in parts with about so many answers from all shards, which the caller has to hold.
_ANSWERS_AT_ONCE = 4_000_000
_LEAST_PART = 256


def float_rows(name: str, values: ArrayLike, dim: int) -> NDArray[np.float32]:
    rows = _inputs.Rows(name, values)
    array = np.empty((rows.count, dim if rows.shapeless else rows.dim), np.float32)
    for start, chunk in rows.chunks():
        array[start : start + len(chunk), : rows.dim] = chunk
    return array.reshape(-1) if rows.single else array


def for_every_shard(array: NDArray[np.float32]) -> Any:
    return ray.put(array) if array.nbytes > _INLINE_BYTES else array


class Searcher:
    def __init__(self, layout: Layout, actors: Actors) -> None:
        self._layout, self._actors = layout, actors
        self._stored: weakref.WeakKeyDictionary[Filter, list[Any]] = weakref.WeakKeyDictionary()

    def search(
        self, queries: ArrayLike, arguments: dict[str, Any], filter: Filter | Ids | None
    ) -> Neighbors:
        rows, filters = self._checked(queries, arguments, filter)
        k = int(arguments["k"])
        step = max(_ANSWERS_AT_ONCE // (k * self._layout.shards), _LEAST_PART)
        if rows.ndim == 1 or len(rows) <= step:
            return self._merged(self._answers(rows, 0, arguments, filters), k)
        parts = [
            self._merged(self._answers(rows[start : start + step], start, arguments, filters), k)
            for start in range(0, len(rows), step)
        ]
        width = min(part.ids.shape[1] for part in parts)  # another thread may remove meanwhile
        ids, distances = ([each[:, :width] for each in own] for own in zip(*parts, strict=True))
        return Neighbors(np.concatenate(ids), np.concatenate(distances))

    def within(
        self,
        queries: ArrayLike,
        radius: float,
        arguments: dict[str, Any],
        filter: Filter | Ids | None,
    ) -> Neighbors | list[Neighbors]:
        rows, filters = self._checked(queries, arguments, filter)
        answers = self._answers(rows, 0, arguments, filters, radius)
        if isinstance(answers[0], Neighbors):
            return self._merged(answers)
        return [self._merged(each) for each in zip(*answers, strict=True)]

    def _checked(
        self, queries: ArrayLike, arguments: dict[str, Any], filter: Filter | Ids | None
    ) -> tuple[NDArray[np.float32], Sequence[Any]]:
        _queries.options(**arguments)
        self._actors.usable()
        return float_rows("queries", queries, self._layout.dim), self._filters(filter)

    def _answers(
        self,
        rows: NDArray[np.float32],
        first_row: int,
        arguments: dict[str, Any],
        filters: Sequence[Any],
        radius: float | None = None,
    ) -> list[Any]:
        common = for_every_shard(rows), first_row, arguments, radius
        calls = {shard: (*common, own) for shard, own in enumerate(filters)}
        return list(self._actors.ask("search", calls).values())

    def _filters(self, filter: Filter | Ids | None) -> Sequence[Any]:
        """A `Filter` is sent once, and then named by a list with a reference in it."""
        if filter is None:
            return [None] * self._layout.shards
        if not isinstance(filter, Filter):
            return self._own_ids(_inputs.id_collection(filter, "filter"))
        if filter not in self._stored:
            parts = self._own_ids(filter._ids)
            self._stored[filter] = [[ray.put(Filter(ids, filter._exclude))] for ids in parts]
        return self._stored[filter]

    def _own_ids(self, ids: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        places = self._layout.places(ids)
        return [ids[places.get(shard, slice(0))] for shard in range(self._layout.shards)]

    def _merged(self, answers: Sequence[Neighbors], k: int | None = None) -> Neighbors:
        ids, scores = (np.concatenate(parts, axis=-1) for parts in zip(*answers, strict=True))
        order = np.lexsort((ids, scores))[..., :k]
        ids, scores = (np.take_along_axis(each, order, axis=-1) for each in (ids, scores))
        return Neighbors(ids, scores + np.float32(1) if self._layout.metric == "ip" else scores)
