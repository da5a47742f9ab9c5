"""The rules for ids that only the caller can apply, since no shard sees all ids of a write.

The errors have the words of a single index, and a test compares the two.
"""

import numpy as np
from numpy.typing import NDArray

from annpar import _inputs
from annpar._ray.actors import Actors
from annpar._ray.layout import RowsByShard


def following(largest: int | None, count: int) -> NDArray[np.int64]:
    """The ids for rows that came with none. `largest` is the largest id ever used."""
    last = -1 if largest is None else largest
    if not _inputs.fits_int64(last + count):
        raise ValueError(f"ids would go on from {last}, past int64; give ids")
    return np.arange(1, count + 1, dtype=np.int64) + last


def are_present(actors: Actors, ids: NDArray[np.int64], rows: RowsByShard) -> NDArray[np.bool_]:
    answers = actors.ask("contains", {shard: (ids[own],) for shard, own in rows.items()})
    is_present = np.empty(len(ids), bool)
    for shard, answer in answers.items():
        is_present[rows[shard]] = answer
    return is_present


def require_absent(actors: Actors, ids: NDArray[np.int64], rows: RowsByShard) -> None:
    is_present = are_present(actors, ids, rows)
    if is_present.any():
        row = is_present.argmax()
        raise ValueError(f"ids row {row}: id {ids[row]} is already in the index; upsert replaces")


def require_distinct(ids: NDArray[np.int64]) -> None:
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        id = repeated[0]
        first, second = np.flatnonzero(ids == id)[:2]
        raise ValueError(f"ids rows {first} and {second} are both {id}; expected each id once")
