"""Checks of an index for a test suite."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from annpar._index.neighbors import Neighbors, recall
from annpar._inputs import Rows

if TYPE_CHECKING:
    from annpar._index.graph import Index
    from annpar._index.ivf import IVFIndex

_WORST_SHOWN = 5
_HIGHER_RECALLS = (0.9, 0.95, 0.99, 0.995, 0.999, 0.9999)


def assert_recall(
    index: "Index | IVFIndex",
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
    if not 0 <= at_least <= 1:
        raise ValueError(f"at_least is {at_least}; expected 0 to 1")
    shared = {name: value for name, value in search_args.items() if name in ("filter", "threads")}

    def search(**arguments: Any) -> Neighbors:
        result = index.search(queries, k, **arguments)
        return _by_dot_product(index, queries, result) if index.metric == "ip" else result

    truth, found = search(exact=True, **shared), search(**search_args)
    if truth.ids.size == 0:
        raise ValueError("recall is undefined: the queries, the index or the filter are empty")
    measured = recall(found, truth)
    if measured >= at_least:
        return measured

    def remedy() -> str:
        name = next((name for name in ("ef", "probes") if search_args.get(name)), None)
        trials: list[dict[str, Any]] = (
            [
                {"recall": each}
                for each in _HIGHER_RECALLS
                if each > (search_args.get("recall") or 0)
            ]
            if name is None
            else [
                {name: max(search_args[name], k if name == "ef" else 1) << doublings}
                for doublings in range(1, 13)
            ]
        )
        for trial in trials:
            if (reached := recall(search(**shared, **trial), truth)) >= at_least:
                [(setting, value)] = trial.items()
                return f"{setting}={value} would pass, with {reached:.4f}."
        return "Only exact=True would pass."

    each = [recall(*pair) for pair in zip(_rows(found), _rows(truth), strict=True)]
    worst = [row for row in np.argsort(each, kind="stable")[:_WORST_SHOWN] if each[row] < 1]
    raise AssertionError(
        f"recall@{k} is {measured:.4f} over {len(each)} queries; expected at least {at_least}.\n"
        f"The worst queries: {', '.join(f'row {row} ({each[row]:.2f})' for row in worst)}.\n"
        f"{remedy()} If these queries are unlike the stored vectors, call index.tune(queries)."
    )


def _by_dot_product(index: "Index | IVFIndex", queries: ArrayLike, result: Neighbors) -> Neighbors:
    """Small dot products all round to a distance of 1, and would count as ties."""
    rows = (query for _, chunk in Rows("queries", queries).chunks() for query in chunk)
    pairs = zip(np.atleast_2d(result.ids), rows, strict=True)
    scores = [-(index.get(ids) * query).sum(axis=1) for ids, query in pairs if len(ids)]
    return Neighbors(result.ids, np.reshape(scores, result.ids.shape))


def _rows(result: Neighbors) -> list[Neighbors]:
    return list(map(Neighbors, np.atleast_2d(result.ids), np.atleast_2d(result.distances)))
