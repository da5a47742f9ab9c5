"""Search results, and how to compare two of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar._index import device_array as _device_array
from annpar._inputs import gpu_arrays as _device_input

# A float32 distance of 1 - dot keeps under 16 bits of a dot product below this.
_BLURRED_DOT_PRODUCT = 2.0**-8


class Neighbors(NamedTuple):
    """Neighbours, nearest first: shape (k,) for one query and (queries, k) for a batch.

    They are `DeviceArray`s if both the index and the queries are on a GPU.
    """

    ids: NDArray[np.int64]
    distances: NDArray[np.float32]


def to_gpu(results: list[Neighbors], gpu: int) -> list[Neighbors]:
    arrays = _device_array.upload([array for result in results for array in result], gpu)
    return list(map(Neighbors, arrays[::2], arrays[1::2]))


def recall(found: Neighbors | ArrayLike, truth: Neighbors | ArrayLike) -> float:
    """The mean share of each query's true neighbours that were found.

    `truth` is cut to the width of `found`. If both are `Neighbors`, a vector exactly
    as far away as the last true neighbour is as good as that one, unless their order
    shows that the distances are only rounded alike.
    """
    found, truth = _on_host("found", found), _on_host("truth", truth)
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
        if _hides_dot_products(truth):
            truth_ties &= ~_is_near_one(truth_distances)

    hits = 0
    for row in range(rows):
        got, wanted = set(found_ids[row].tolist()), set(truth_ids[row, :k].tolist())
        stand_ins = set(found_ids[row, found_ties[row]].tolist()) - wanted
        replaceable = set(truth_ids[row, :k][truth_ties[row]].tolist()) - got
        hits += len(got & wanted) + min(len(stand_ins), len(replaceable))
    return hits / int(rows * k)


def _on_host(name: str, result: Any) -> Any:
    if isinstance(result, Neighbors):
        return Neighbors(*(_device_input.on_host(name, array) for array in result))
    return _device_input.on_host(name, result)


def _is_near_one(distances: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.abs(distances - 1) < _BLURRED_DOT_PRODUCT


def _hides_dot_products(result: Neighbors) -> bool:
    """Small dot products round to equal distances near 1. True ties would be sorted by id."""
    ids = np.atleast_2d(result.ids)
    distances = np.atleast_2d(np.asarray(result.distances, np.float32))
    tied = (distances[:, 1:] == distances[:, :-1]) & _is_near_one(distances[:, 1:])
    return bool((tied & (ids[:, 1:] < ids[:, :-1])).any())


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
