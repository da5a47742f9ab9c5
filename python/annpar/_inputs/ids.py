"""Converts ids to int64, and refuses any that the conversion would change."""

import numbers
import reprlib
from collections.abc import Iterable, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar._inputs import foreign
from annpar._inputs.arrays import NATIVE_LAYOUT, as_array
from annpar._inputs.scalars import INT64_MAX, fits_int64


def id_array(values: Any, name: str = "ids") -> NDArray[np.int64]:
    """Convert one id or an array of them, and keep the shape."""
    values = foreign.plain(name, values)
    array = as_array(name, values)
    if foreign.is_ml_number(array.dtype.type):
        return _from_ml_numbers(name, array)
    if isinstance(values, list | tuple) and _may_have_been_cast(values, array):
        array = np.array(values, dtype=object)

    if array.dtype.kind == "b":
        raise TypeError(
            f"{name} holds booleans; expected ids: turn a mask into them with ids[mask]"
        )
    if array.dtype.kind not in "iufO":
        held = "strings" if array.dtype.kind in "US" else array.dtype
        raise TypeError(f"{name} holds {held}; expected integers")
    for row in _suspect_rows(array):
        _check_id(name, row, array.flat[row])
    return np.require(array, np.int64, NATIVE_LAYOUT)


def id_collection(values: Any, name: str) -> NDArray[np.int64]:
    """Convert ids whose order does not matter, which may come as a set or a dict's keys."""
    if isinstance(values, Set):
        values = list(values)
    return id_array(values, name).reshape(-1)


def ids_for(rows: int, values: Any) -> NDArray[np.int64]:
    """Convert the ids of an add, which needs one for each of its rows."""
    ids = id_array(values)
    if ids.ndim > 1:
        raise ValueError(f"ids has shape {ids.shape}; expected one dimension")
    if ids.size != rows:
        raise ValueError(f"ids has length {ids.size}; expected {rows}, one per vector")
    return ids.reshape(-1)


def one_id(value: Any) -> int:
    # Clean input skips all conversion, since a search may be waiting for the GIL meanwhile.
    if type(value) is int and fits_int64(value):
        return value
    if value is None:
        raise TypeError("id is None; expected an integer")
    ids = id_array(value, "id")
    if ids.size != 1:
        raise ValueError(f"id has shape {ids.shape}; expected one id")
    return int(ids.item())


def id_if_one(value: object) -> NDArray[np.int64] | None:
    """For `value in index`: an array of that one id, or None if the value is not an id."""
    try:
        ids = id_array(value)
    except (TypeError, ValueError):
        return None
    return ids.reshape(1) if ids.ndim == 0 else None


def _may_have_been_cast(values: Iterable[object], array: NDArray[Any]) -> bool:
    """numpy gives a mixed list one type, which rounds large integers and hides booleans."""
    if array.dtype.kind == "i":
        return not {bool, np.bool_}.isdisjoint(map(type, values))
    return array.dtype.kind == "f"


def _suspect_rows(array: NDArray[Any]) -> Iterable[int]:
    """The rows that may hold something other than an exact int64."""
    match array.dtype.kind:
        case "O":
            return range(array.size)
        case "f":
            is_whole = array == np.floor(array)
            is_exact = abs(array) <= _largest_exact(array.dtype.type)
            return np.flatnonzero(~(is_whole & is_exact))
        case "u":
            return np.flatnonzero(array > np.uint64(INT64_MAX))
    return ()


def _from_ml_numbers(name: str, array: NDArray[Any]) -> NDArray[np.int64]:
    """A narrow float may be the rounding of another id long before a float64 can."""
    floats = array.astype(np.float64)
    if foreign.is_ml_float(array.dtype.type):
        rows = np.flatnonzero(abs(floats) > _largest_exact(array.dtype.type))
        if len(rows):
            raise _inexact(name, int(rows[0]), floats.flat[rows[0]])
    return id_array(floats, name)


def _largest_exact(float_type: type) -> int:
    """Above this, a float may be the rounding of another integer."""
    significant_bits = foreign.mantissa_bits(float_type) + 1
    return min((1 << significant_bits) - 1, INT64_MAX)


def _inexact(name: str, row: int, value: Any) -> ValueError:
    return ValueError(f"{name} row {row} is {value}, too large to be exact; expected integers")


def _check_id(name: str, row: int, value: Any) -> None:
    if isinstance(value, float | np.floating):
        if not value.is_integer():
            raise ValueError(f"{name} row {row} is {value}; expected a whole number")
        if abs(float(value)) > _largest_exact(type(value)):
            raise _inexact(name, row, value)
    elif isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} row {row} is {reprlib.repr(value)}; expected an integer")
    elif not fits_int64(int(value)):
        raise ValueError(f"{name} row {row} is {value}, which does not fit int64")
