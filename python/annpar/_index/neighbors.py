"""The result of a search."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annpar._index import device_array


class Neighbors(NamedTuple):
    """Neighbours, nearest first: shape (k,) for one query and (queries, k) for a batch.

    They are `DeviceArray`s if both the index and the queries are on a GPU.
    """

    ids: NDArray[np.int64]
    distances: NDArray[np.float32]


def to_gpu(result: Neighbors, gpu: int) -> Neighbors:
    return Neighbors(*device_array.upload(result, gpu))


def all_to_gpu(results: list[Neighbors], gpu: int) -> list[Neighbors]:
    """Move many results with one copy."""
    arrays = device_array.upload([array for result in results for array in result], gpu)
    ids = arrays[0::2]
    distances = arrays[1::2]
    return list(map(Neighbors, ids, distances))
