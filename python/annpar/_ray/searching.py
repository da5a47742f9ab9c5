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
from annpar._index import filters
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._index.searches import checked_options
from annpar._ray import pieces
from annpar._ray.actors import Actors
from annpar._ray.layout import Layout
from annpar._ray.shard import Question

_NEIGHBOUR_BYTES = 12  # An id takes 8, and a distance 4.
# The caller has to hold all shards' answers, so a batch goes in parts of about so many neighbours.
_ANSWERS_AT_ONCE = 4_000_000
_LEAST_PART = 256
_DEVIATIONS = 5


def share_of(k: int, shards: int) -> int:
    """Ids are placed by hash, so a shard hardly ever holds more than this of the nearest k."""
    mean = k / shards
    deviation = math.sqrt(mean * (1 - 1 / shards))  # The count is binomial.
    return min(k, math.ceil(mean + _DEVIATIONS * deviation) + 2)


def float_rows(name: str, values: ArrayLike, dim: int) -> NDArray[np.float32]:
    """One float32 array of all the rows. An empty list gets `dim` columns."""
    rows = _inputs.Rows(name, values)
    array = np.empty((rows.count, dim if rows.shapeless else rows.dim), np.float32)
    for start, chunk in rows.chunks():
        array[start : start + len(chunk), : rows.dim] = chunk
    return array.reshape(-1) if rows.single else array


def _order_ties_by_id(order: NDArray[np.intp], scores: Any, ids: NDArray[np.int64]) -> None:
    """Within each run of equal `scores`, which `order` has sorted, sort `order` by id.

    Sorting everything by score and id at once would take several times as long.
    """
    equals_previous = np.zeros(scores.shape, bool)
    equals_previous[..., 1:] = scores[..., 1:] == scores[..., :-1]
    equals_next = np.roll(equals_previous, -1)
    tied = np.nonzero(equals_previous | equals_next)

    run_numbers = np.cumsum(~equals_previous[tied])
    columns = order[tied]
    tied_ids = ids[(*tied[:-1], columns)]
    order[tied] = columns[np.lexsort((tied_ids, run_numbers))]


def _has_used_up_a_share(
    answers: Sequence[Neighbors], order: NDArray[np.intp], share: int
) -> NDArray[np.bool_]:
    """For each query, whether its result has all `share` neighbours that some shard gave."""
    widths = np.array([answer.ids.shape[-1] for answer in answers])
    last_columns = np.cumsum(widths) - 1
    ends_a_share = np.zeros(widths.sum(), bool)
    ends_a_share[last_columns[widths == share]] = True
    return np.asarray(ends_a_share[order].any(axis=-1))


@dataclass
class _Request:
    """What all parts of one search have in common."""

    arguments: dict[str, Any]
    filters: Sequence[Any]  # There is one for each shard.
    radius: float | None = None


class Searcher:
    def __init__(self, layout: Layout, actors: Actors) -> None:
        self._layout = layout
        self._actors = actors
        self._stored_filters: weakref.WeakKeyDictionary[Filter, list[Any]] = (
            weakref.WeakKeyDictionary()
        )

    def search(
        self, queries: ArrayLike, arguments: dict[str, Any], filter: Filter | Ids | None
    ) -> Neighbors:
        k = checked_options(**arguments).k
        request = _Request(arguments, self._filters(filter))
        rows = float_rows("queries", queries, self._layout.dim)
        share = share_of(k, self._layout.shards)
        step = max(_ANSWERS_AT_ONCE // (share * self._layout.shards), _LEAST_PART)
        if rows.ndim == 1 or len(rows) <= step:
            return self._nearest(request, rows, 0, k, share)

        parts = [
            self._nearest(request, rows[start : start + step], start, k, share)
            for start in range(0, len(rows), step)
        ]
        width = min(part.ids.shape[1] for part in parts)  # Another thread may remove meanwhile.
        ids = np.concatenate([part.ids[:, :width] for part in parts])
        distances = np.concatenate([part.distances[:, :width] for part in parts])
        return Neighbors(ids, distances)

    def _nearest(
        self, request: _Request, rows: NDArray[np.float32], first_row: int, k: int, share: int
    ) -> Neighbors:
        """Ask each shard for `share` neighbours, and again for all k where that was too few."""
        answers = self._answers(request, rows, first_row, share)
        found, order = self._merged(answers, k)
        if share == k:
            return found
        is_incomplete = _has_used_up_a_share(answers, order, share)
        if not is_incomplete.any():
            return found
        if not is_incomplete.all():
            again = self._nearest(request, rows[is_incomplete], 0, k, share=k)
            if again.ids.shape[1] == found.ids.shape[1]:
                found.ids[is_incomplete] = again.ids
                found.distances[is_incomplete] = again.distances
                return found
        return self._nearest(request, rows, first_row, k, share=k)

    def within(
        self,
        queries: ArrayLike,
        radius: float,
        arguments: dict[str, Any],
        filter: Filter | Ids | None,
    ) -> Neighbors | list[Neighbors]:
        checked_options(1, **arguments)  # A bad argument is refused before any shard is asked.
        request = _Request(arguments, self._filters(filter), radius)
        rows = float_rows("queries", queries, self._layout.dim)
        answers = self._answers(request, rows, first_row=0, k=1)
        if rows.ndim == 1:
            return self._merged(answers)[0]
        answers_by_query = zip(*answers, strict=True)
        return [self._merged(each)[0] for each in answers_by_query]

    def _answers(
        self, request: _Request, rows: NDArray[np.float32], first_row: int, k: int
    ) -> list[Any]:
        query_count = len(np.atleast_2d(rows))
        answer_pieces = pieces.count_for(query_count * k * _NEIGHBOUR_BYTES)
        arguments = request.arguments | {"k": k}
        question = Question(rows, first_row, arguments, request.radius, answer_pieces)
        # A piece that has to be stored is stored once for all shards.
        packed = [
            ray.put(piece) if pieces.is_stored(piece) else piece
            for piece in pieces.packed(question)
        ]
        calls = {shard: (filter, *packed) for shard, filter in enumerate(request.filters)}
        answers = self._actors.ask("search", calls, returns=answer_pieces).values()
        return [pieces.unpacked(answer if answer_pieces > 1 else [answer]) for answer in answers]

    def _filters(self, filter: Filter | Ids | None) -> Sequence[Any]:
        """Each shard's part of a filter: None, an array of ids, or a stored `Filter`.

        A `Filter` is stored once. Its reference goes in a list, which Ray does not fetch.
        """
        self._actors.usable()
        if filter is None:
            return [None] * self._layout.shards
        if not isinstance(filter, Filter):
            return self._ids_by_shard(_inputs.id_collection(filter, "filter"))
        if filter not in self._stored_filters:
            ids, exclude = filters.contents(filter)
            parts = self._ids_by_shard(ids)
            self._stored_filters[filter] = [[ray.put(Filter(part, exclude))] for part in parts]
        return self._stored_filters[filter]

    def _ids_by_shard(self, ids: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        rows = self._layout.rows_by_shard(ids)
        no_rows = slice(0)
        return [ids[rows.get(shard, no_rows)] for shard in range(self._layout.shards)]

    def _merged(
        self, answers: Sequence[Neighbors], k: int | None = None
    ) -> tuple[Neighbors, NDArray[np.intp]]:
        """The nearest k, and their columns among all answers put side by side."""
        ids = np.concatenate([answer.ids for answer in answers], axis=-1)
        scores = np.concatenate([answer.distances for answer in answers], axis=-1)
        order = np.argsort(scores, kind="stable")  # This kind merges sorted runs quickly.
        sorted_scores = np.take_along_axis(scores, order, axis=-1)
        _order_ties_by_id(order, sorted_scores, ids)

        order = order[..., :k]
        distances = sorted_scores[..., :k].copy()
        if self._layout.metric == "ip":  # The shards give -dot, which rounds less than 1 - dot.
            distances += 1
        return Neighbors(np.take_along_axis(ids, order, axis=-1), distances), order
