"""Checks of an index for a test suite."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from annpar._index.graph import Index
from annpar._index.ivf import IVFIndex
from annpar._index.neighbors import Neighbors
from annpar._index.recall import recall
from annpar._inputs import Rows
from annpar._rag.retriever import Retriever

_WORST_SHOWN = 5
_MOST_DOUBLINGS = 12
_HIGHER_RECALLS = (0.9, 0.95, 0.99, 0.995, 0.999, 0.9999)


def assert_recall(
    index: Index | IVFIndex,
    queries: ArrayLike,
    k: int = 10,
    at_least: float = 0.97,
    **search_args: Any,
) -> float:
    """Assert that `index.search(queries, k, **search_args)` has a mean recall, and return it.

    The truth is an exact search with the same filter. A failure shows the recall,
    the worst queries, and a setting that would pass.
    """
    __tracebackhide__ = True
    if isinstance(index, Retriever):
        raise TypeError("index is a Retriever; expected an index of vectors")
    if not 0 <= at_least <= 1:
        raise ValueError(f"at_least is {at_least}; expected 0 to 1")
    shared = {name: value for name, value in search_args.items() if name in ("filter", "threads")}

    def search(**arguments: Any) -> Neighbors:
        result = index.search(queries, k, **arguments)
        return _by_dot_product(index, queries, result) if index.metric == "ip" else result

    truth = search(exact=True, **shared)
    found = search(**search_args)
    if truth.ids.size == 0:
        raise ValueError("recall is undefined: the queries, the index or the filter are empty")
    measured = recall(found, truth)
    if measured >= at_least:
        return measured

    def recall_with(setting: str, value: float) -> float:
        return recall(search(**shared, **{setting: value}), truth)

    recalls = [recall(*pair) for pair in zip(_rows(found), _rows(truth), strict=True)]
    remedy = _remedy(recall_with, k, search_args, at_least)
    raise AssertionError(
        f"recall@{k} is {measured:.4f} over {len(recalls)} queries; expected at least {at_least}.\n"
        f"The worst queries: {_worst(recalls)}.\n"
        f"{remedy} If these queries are unlike the stored vectors, call index.tune(queries)."
    )


def _worst(recalls: list[float]) -> str:
    rows = np.argsort(recalls, kind="stable")[:_WORST_SHOWN]
    return ", ".join(f"row {row} ({recalls[row]:.2f})" for row in rows if recalls[row] < 1)


def _remedy(
    recall_with: Callable[[str, float], float], k: int, search_args: dict[str, Any], at_least: float
) -> str:
    setting, values = _higher_efforts(k, search_args)
    for value in values:
        reached = recall_with(setting, value)
        if reached >= at_least:
            return f"{setting}={value} would pass, with {reached:.4f}."
    return "Only exact=True would pass."


def _higher_efforts(k: int, search_args: dict[str, Any]) -> tuple[str, list[float]]:
    """The setting that has set the search's effort, and rising values to try for it."""
    if search_args.get("ef"):
        return "ef", _doublings(max(search_args["ef"], k))
    if search_args.get("probes"):
        return "probes", _doublings(search_args["probes"])
    asked = search_args.get("recall") or 0
    return "recall", [each for each in _HIGHER_RECALLS if each > asked]


def _doublings(start: int) -> list[float]:
    return [start << times for times in range(1, _MOST_DOUBLINGS + 1)]


def _by_dot_product(index: Index | IVFIndex, queries: ArrayLike, result: Neighbors) -> Neighbors:
    """Small dot products all round to a distance of 1, and would count as ties."""
    rows = (query for _, chunk in Rows("queries", queries).chunks() for query in chunk)
    scores = []
    for ids, query in zip(np.atleast_2d(result.ids), rows, strict=True):
        if len(ids):
            dot_products = (index.get(ids) * query).sum(axis=1)
            scores.append(-dot_products)
    return Neighbors(result.ids, np.reshape(scores, result.ids.shape))


def _rows(result: Neighbors) -> list[Neighbors]:
    return list(map(Neighbors, np.atleast_2d(result.ids), np.atleast_2d(result.distances)))
