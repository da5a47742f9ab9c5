"""Measures how many of the true neighbours a search has found."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar._index.neighbors import Neighbors
from annpar._inputs import gpu_arrays

# A float32 distance of 1 - dot keeps under 16 bits of a dot product below this.
_BLURRED_DOT_PRODUCT = 2.0**-8


def recall(found: Neighbors | ArrayLike, truth: Neighbors | ArrayLike) -> float:
    """The mean share of each query's true neighbours that were found.

    `truth` is cut to the width of `found`. If both are `Neighbors`, a vector exactly
    as far away as the last true neighbour is as good as that one, unless their order
    shows that the distances are only rounded alike.
    """
    found = _on_host("found", found)
    truth = _on_host("truth", truth)
    found_ids = _id_rows("found", found)
    truth_ids = _id_rows("truth", truth)
    _require_comparable(found_ids, truth_ids)
    rows, k = found_ids.shape
    truth_ids = truth_ids[:, :k]

    if isinstance(found, Neighbors) and isinstance(truth, Neighbors):
        found_ties, truth_ties = _ties_with_last(found, truth, k)
    else:
        found_ties = truth_ties = np.zeros((rows, k), bool)

    hits = 0
    for row in range(rows):
        got = set(found_ids[row].tolist())
        wanted = set(truth_ids[row].tolist())
        substitutes = set(found_ids[row, found_ties[row]].tolist()) - wanted
        replaceable = set(truth_ids[row, truth_ties[row]].tolist()) - got
        hits += len(got & wanted) + min(len(substitutes), len(replaceable))
    return hits / int(rows * k)


def _require_comparable(found_ids: NDArray[Any], truth_ids: NDArray[Any]) -> None:
    rows, k = found_ids.shape
    if truth_ids.size == 0:
        raise ValueError("truth is empty; expected neighbours")
    if found_ids.size == 0:
        raise ValueError("found is empty; expected neighbours")
    if len(truth_ids) != rows:
        raise ValueError(f"truth has {len(truth_ids)} rows; expected {rows}, as found has")
    if truth_ids.shape[1] < k:
        raise ValueError(f"truth is {truth_ids.shape[1]} wide; expected at least {k}, as found is")


def _ties_with_last(
    found: Neighbors, truth: Neighbors, k: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which found neighbours, and which true ones, are exactly as far as the k-th true one."""
    truth_distances = _distance_rows(truth)[:, :k]
    last = truth_distances[:, -1:]
    found_ties = _distance_rows(found) == last
    truth_ties = truth_distances == last
    if _hides_dot_products(truth):
        truth_ties &= ~_is_near_one(truth_distances)
    return found_ties, truth_ties


def _on_host(name: str, result: Any) -> Any:
    if isinstance(result, Neighbors):
        return Neighbors(*(gpu_arrays.on_host(name, array) for array in result))
    return gpu_arrays.on_host(name, result)


def _distance_rows(result: Neighbors) -> NDArray[np.float32]:
    return np.atleast_2d(np.asarray(result.distances, np.float32))


def _is_near_one(distances: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.abs(distances - 1) < _BLURRED_DOT_PRODUCT


def _hides_dot_products(result: Neighbors) -> bool:
    """Small dot products round to equal distances near 1. True ties would be sorted by id."""
    ids = np.atleast_2d(result.ids)
    distances = _distance_rows(result)
    is_tied = (distances[:, 1:] == distances[:, :-1]) & _is_near_one(distances[:, 1:])
    is_out_of_order = ids[:, 1:] < ids[:, :-1]
    return bool((is_tied & is_out_of_order).any())


def _id_rows(name: str, result: Neighbors | ArrayLike) -> NDArray[Any]:
    if isinstance(result, list) and any(isinstance(row, Neighbors) for row in result):
        raise TypeError(
            f"{name} is a list of Neighbors; expected one Neighbors, or an array of ids"
        )
    ids = np.asarray(result.ids if isinstance(result, Neighbors) else result)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{name} holds {ids.dtype}; expected integer ids, or Neighbors")
    if ids.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {ids.shape}; expected (k,) or (queries, k)")
    return np.atleast_2d(ids)
