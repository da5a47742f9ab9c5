"""Sends a search to every shard, and merges the answers."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import searches as _queries
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._ray import pieces
from annpar._ray.actors import Actors
from annpar._ray.layout import Layout

_ANSWER_BYTES = 12
# A batch is sent in parts with about so many answers from all shards, which the caller has to hold.
_ANSWERS_AT_ONCE = 4_000_000
_LEAST_PART = 256
_DEVIATIONS = 5


def share_of(k: int, shards: int) -> int:
    """Ids are placed by hash, so a shard hardly ever holds more than this of the nearest k."""
    mean = k / shards
    return min(k, math.ceil(mean + _DEVIATIONS * math.sqrt(mean * (1 - 1 / shards))) + 2)


def float_rows(name: str, values: ArrayLike, dim: int) -> NDArray[np.float32]:
    rows = _inputs.Rows(name, values)
    array = np.empty((rows.count, dim if rows.shapeless else rows.dim), np.float32)
    for start, chunk in rows.chunks():
        array[start : start + len(chunk), : rows.dim] = chunk
    return array.reshape(-1) if rows.single else array


def _order_ties_by_id(order: NDArray[np.intp], ordered: Any, ids: NDArray[np.int64]) -> None:
    """Sorting all by score and id at once would take several times as long."""
    repeats = np.zeros(ordered.shape, bool)
    repeats[..., 1:] = ordered[..., 1:] == ordered[..., :-1]
    tied = np.nonzero(repeats | np.roll(repeats, -1))
    places, runs = order[tied], np.cumsum(~repeats[tied])
    order[tied] = places[np.lexsort((ids[(*tied[:-1], places)], runs))]


@dataclass
class _Request:
    arguments: dict[str, Any]
    filters: Sequence[Any]
    radius: float | None = None


class Searcher:
    def __init__(self, layout: Layout, actors: Actors) -> None:
        self._layout, self._actors = layout, actors
        self._stored: weakref.WeakKeyDictionary[Filter, list[Any]] = weakref.WeakKeyDictionary()

    def search(
        self, queries: ArrayLike, arguments: dict[str, Any], filter: Filter | Ids | None
    ) -> Neighbors:
        options, shards = _queries.options(**arguments), self._layout.shards
        request = _Request(arguments, self._filters(filter))
        rows, k = float_rows("queries", queries, self._layout.dim), options.k
        share = share_of(k, shards)
        step = max(_ANSWERS_AT_ONCE // (share * shards), _LEAST_PART)
        if rows.ndim == 1 or len(rows) <= step:
            return self._nearest(request, rows, 0, k, share)
        starts = range(0, len(rows), step)
        parts = [self._nearest(request, rows[at : at + step], at, k, share) for at in starts]
        width = min(part.ids.shape[1] for part in parts)  # another thread may remove meanwhile
        ids, distances = ([each[:, :width] for each in own] for own in zip(*parts, strict=True))
        return Neighbors(np.concatenate(ids), np.concatenate(distances))

    def _nearest(
        self, request: _Request, rows: NDArray[np.float32], first_row: int, k: int, share: int
    ) -> Neighbors:
        """A query is asked again for all k if it has used up a shard's share."""
        answers = self._answers(request, rows, first_row, share)
        found, order = self._merged(answers, k)
        if share == k:
            return found
        widths = np.array([answer.ids.shape[-1] for answer in answers])
        is_last = np.zeros(widths.sum(), bool)
        is_last[np.cumsum(widths)[widths == share] - 1] = True
        if not (short := is_last[order].any(axis=-1)).any():
            return found
        if not short.all():
            again = self._nearest(request, rows[short], 0, k, k)
            if again.ids.shape[1] == found.ids.shape[1]:
                found.ids[short], found.distances[short] = again
                return found
        return self._nearest(request, rows, first_row, k, k)

    def within(
        self,
        queries: ArrayLike,
        radius: float,
        arguments: dict[str, Any],
        filter: Filter | Ids | None,
    ) -> Neighbors | list[Neighbors]:
        _queries.options(1, **arguments)
        request = _Request(arguments, self._filters(filter), radius)
        rows = float_rows("queries", queries, self._layout.dim)
        answers = self._answers(request, rows, 0, 1)
        if rows.ndim == 1:
            return self._merged(answers)[0]
        return [self._merged(each)[0] for each in zip(*answers, strict=True)]

    def _answers(
        self, request: _Request, rows: NDArray[np.float32], first_row: int, k: int
    ) -> list[Any]:
        returns = pieces.count_for(len(np.atleast_2d(rows)) * k * _ANSWER_BYTES)
        call = rows, first_row, request.arguments | {"k": k}, request.radius, returns
        shared = [ray.put(each) if pieces.is_stored(each) else each for each in pieces.packed(call)]
        calls = {shard: (own, *shared) for shard, own in enumerate(request.filters)}
        answers = self._actors.ask("search", calls, returns=returns).values()
        return [pieces.unpacked(answer if returns > 1 else [answer]) for answer in answers]

    def _filters(self, filter: Filter | Ids | None) -> Sequence[Any]:
        """Each shard's own. A `Filter` is sent once, and then a list with its reference."""
        self._actors.usable()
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

    def _merged(
        self, answers: Sequence[Neighbors], k: int | None = None
    ) -> tuple[Neighbors, NDArray[np.intp]]:
        """The nearest, and their places among all answers."""
        ids, scores = (np.concatenate(parts, axis=-1) for parts in zip(*answers, strict=True))
        order = np.argsort(scores, kind="stable")  # which merges sorted runs quickly
        ordered = np.take_along_axis(scores, order, axis=-1)
        _order_ties_by_id(order, ordered, ids)
        order, distances = order[..., :k], ordered[..., :k].copy()
        if self._layout.metric == "ip":
            distances += 1
        return Neighbors(np.take_along_axis(ids, order, axis=-1), distances), order
