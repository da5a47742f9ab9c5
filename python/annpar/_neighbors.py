"""Search results, and how to compare two of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Neighbors(NamedTuple):
    """Neighbours, nearest first: shape (k,) for one query and (queries, k) for a batch."""

    ids: NDArray[np.int64]
    distances: NDArray[np.float32]


def recall(found: Neighbors | ArrayLike, truth: Neighbors | ArrayLike) -> float:
    """The mean share of each query's true neighbours that were found.

    `truth` is cut to the width of `found`. If both are `Neighbors`, a vector exactly
    as far away as the last true neighbour is as good as that one.
    """
    found_ids, truth_ids = _id_rows("found", found), _id_rows("truth", truth)
    rows, k = found_ids.shape
    if truth_ids.size == 0 or found_ids.size == 0:
        raise ValueError(f"{'found' if truth_ids.size else 'truth'} is empty; expected neighbours")
    if len(truth_ids) != rows:
        raise ValueError(f"truth has {len(truth_ids)} rows; expected {rows}, as found has")
    if truth_ids.shape[1] < k:
        raise ValueError(f"truth is {truth_ids.shape[1]} wide; expected at least {k}, as found is")

    found_ties = truth_ties = np.zeros((rows, k), bool)
    if isinstance(found, Neighbors) and isinstance(truth, Neighbors):
        truth_distances = np.atleast_2d(np.asarray(truth.distances, np.float32))[:, :k]
        found_ties = (
            np.asarray(np.atleast_2d(found.distances), np.float32) == truth_distances[:, -1:]
        )
        truth_ties = truth_distances == truth_distances[:, -1:]

    hits = 0
    for row in range(rows):
        got, wanted = set(found_ids[row].tolist()), set(truth_ids[row, :k].tolist())
        stand_ins = set(found_ids[row, found_ties[row]].tolist()) - wanted
        replaceable = set(truth_ids[row, :k][truth_ties[row]].tolist()) - got
        hits += len(got & wanted) + min(len(stand_ins), len(replaceable))
    return hits / int(rows * k)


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
