"""Converts vectors of any type and layout to float32, a chunk at a time."""

import numbers
import reprlib
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar._inputs import foreign
from annpar._inputs.arrays import NATIVE_LAYOUT, as_array

CHUNK_VALUES = 1 << 21
_REFUSED_KINDS = {"c": "complex numbers", "U": "strings", "S": "strings"}


class Rows:
    """One vector or a batch, checked for type and shape."""

    def __init__(self, name: str, values: Any) -> None:
        array = _unpacked(name, as_array(name, values))
        if array.dtype.kind not in "biufO" and not foreign.is_ml_number(array.dtype.type):
            held = _REFUSED_KINDS.get(array.dtype.kind, array.dtype)
            raise TypeError(f"{name} holds {held}; expected real numbers")
        if array.ndim not in (1, 2):
            raise ValueError(
                f"{name} has {array.ndim} dimensions, shape {array.shape}; "
                "expected (dim,) or (rows, dim)"
            )
        self._name = name
        self.shapeless = array.shape == (0,)  # [] is an empty batch of any dimension.
        self.single = array.ndim == 1 and not self.shapeless
        self._array = array.reshape(0, 0) if self.shapeless else np.atleast_2d(array)
        self.count: int = self._array.shape[0]
        self.dim: int = self._array.shape[1]
        self.chunk_rows = max(CHUNK_VALUES // max(self.dim, 1), 1)

    def chunks(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each chunk's first row and its values. An empty batch has one empty chunk.

        A chunk that is contiguous float32 already is not copied.
        """
        step = self.chunk_rows
        for start in range(0, max(self.count, 1), step):
            chunk = self._array[start : start + step]
            if chunk.dtype == object:
                chunk = self._from_objects(chunk, start)
            with np.errstate(over="ignore"):  # The library names a row that became infinite.
                chunk = np.require(chunk, np.float32, NATIVE_LAYOUT)
            yield start, chunk

    def _from_objects(self, chunk: NDArray[Any], start: int) -> NDArray[Any]:
        """Refuse the objects that a cast would let through, such as the string "1"."""
        types = set(map(type, chunk.flat))
        if not all(map(_is_real, types)):
            row, value = next(_non_numbers(chunk))
            held = reprlib.repr(value)
            raise TypeError(f"{self._name} row {start + row} has {held}; expected real numbers")
        try:
            return chunk.astype(np.float64)
        except OverflowError:
            is_huge = (abs(chunk) > 1e300).any(axis=1)
            raise ValueError(
                f"{self._name} row {start + np.argmax(is_huge)} overflows float32"
            ) from None


def one_vector(vector: Any) -> NDArray[np.float32]:
    """A copy of a single vector."""
    # Clean input skips all conversion, since a search may be waiting for the GIL meanwhile.
    if type(vector) is np.ndarray and vector.dtype == np.float32 and vector.ndim == 1:
        return vector.copy()
    rows = Rows("vector", vector)
    if rows.count != 1:
        raise ValueError(f"vector has {rows.count} rows; expected one vector")
    [(_, chunk)] = rows.chunks()
    return chunk.flatten()


def _unpacked(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Make a matrix of a column, or a one-column frame, that holds a vector in each cell."""
    if array.dtype != object:
        return array
    has_one_column = array.shape[1:] == (1,) and array.size > 0
    if has_one_column and np.ndim(array[0, 0]) > 0:
        array = array[:, 0]
    if array.ndim == 1:
        return as_array(name, array.tolist())
    return array


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Real | Decimal | np.bool_) or foreign.is_ml_number(kind)


def _non_numbers(chunk: NDArray[Any]) -> Iterator[tuple[int, object]]:
    for (row, _), value in np.ndenumerate(chunk):
        if not _is_real(type(value)):
            yield row, value
