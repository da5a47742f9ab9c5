"""Checks arguments, and converts the arrays that people have to the ones the library reads."""

import math
import numbers
import operator
import reprlib
from collections.abc import Iterator, Sequence, Set
from decimal import Decimal
from typing import Any

import numpy as np

# numpy would import this on first use, and a child that is forked meanwhile would hang on it.
from numpy import ma
from numpy.typing import NDArray

from annpar._inputs import foreign as _foreign

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)
MAX_DIM = 65_536
CHUNK_VALUES = 1 << 21
# A call that reads about this many values ends too soon for Ctrl-C or a bar to matter.
_SHORT_VALUES = 100_000_000


def whole_number(name: str, value: Any, lowest: int = 1, highest: int | None = None) -> int:
    """Check an integer argument. Without `highest`, anything past int64 counts as its maximum."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected an integer")
    number = operator.index(value)
    if number < lowest or (highest is not None and number > highest):
        expected = f"at least {lowest}" if highest is None else f"{lowest} to {highest}"
        raise ValueError(f"{name} is {number}; expected {expected}")
    return min(number, highest or INT64_MAX)


def optional_count(name: str, value: Any) -> int:
    """Check a positive integer or None, which the library takes as 0."""
    return 0 if value is None else whole_number(name, value)


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected a number")
    if value != value:
        raise ValueError(f"{name} is nan; expected a number")
    if isinstance(value, int) and value.bit_length() > 1023:
        return math.inf if value > 0 else -math.inf
    return float(value)


def seconds(name: str, value: Any) -> float:
    if (number := real_number(name, value)) <= 0:
        raise ValueError(f"{name} is {value}; expected more than 0 seconds")
    return number


def timeout(value: Any) -> float | None:
    seconds = None if value is None else real_number("timeout", value)
    if seconds is not None and seconds < 0:
        raise ValueError(f"timeout is {value}; expected None, or at least 0 seconds")
    return seconds


def choice(name: str, value: Any, choices: Sequence[str]) -> int:
    """The place of a string argument among its choices."""
    if not isinstance(value, str) or value not in choices:
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"{name} is {reprlib.repr(value)}; expected {' or '.join(map(repr, choices))}")
    return choices.index(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected True or False")
    return bool(value)


def optional_flag(name: str, value: Any) -> bool | None:
    return None if value is None else flag(name, value)


def _as_array(name: str, values: Any) -> NDArray[Any]:
    """A view of `values` where one can be had, in whatever type and layout."""
    if hasattr(type(values), "toarray") or getattr(values, "is_sparse", None) is True:
        raise TypeError(f"{name} is a sparse matrix; expected a dense array")
    if isinstance(values, ma.MaskedArray) and ma.is_masked(values):
        raise ValueError(f"{name} row {np.argwhere(np.atleast_1d(values.mask))[0, 0]} is masked")
    values = _foreign.plain(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        shapes = [np.asarray(row, dtype=object).shape for row in values]
        row = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)
        if row is None:
            raise ValueError(f"{name} is ragged: {error}") from None
        raise ValueError(
            f"{name} is ragged: row {row} has shape {shapes[row]}, and row 0 has {shapes[0]}"
        ) from None
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"{name} is a {type(values).__name__}; expected an array of numbers")
    return array


class Rows:
    """One vector or a batch, checked for type and shape, and converted in bounded chunks."""

    def __init__(self, name: str, values: Any) -> None:
        array = _as_array(name, values)
        if (
            array.dtype == object
            and array.shape[1:] == (1,)
            and array.size
            and np.ndim(array[0, 0])
        ):
            array = array[:, 0]  # a frame whose one column holds the vectors
        if array.dtype == object and array.ndim == 1:  # perhaps a column of lists
            array = _as_array(name, array.tolist())
        if array.dtype.kind not in "biufO" and not _foreign.is_ml_number(array.dtype.type):
            held = {"c": "complex numbers", "U": "strings", "S": "strings"}.get(array.dtype.kind)
            raise TypeError(f"{name} holds {held or array.dtype}; expected real numbers")
        if array.ndim not in (1, 2):
            raise ValueError(
                f"{name} has {array.ndim} dimensions, shape {array.shape}; "
                "expected (dim,) or (rows, dim)"
            )
        self._name = name
        self.shapeless = array.shape == (0,)  # [] is an empty batch of any width
        self.single = array.ndim == 1 and not self.shapeless
        self._array = array.reshape(0, 0) if self.shapeless else np.atleast_2d(array)
        self.count, self.dim = self._array.shape
        self.chunk_rows: int = max(CHUNK_VALUES // max(self.dim, 1), 1)

    def chunks(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each chunk's first row and values: a view, if they are contiguous float32."""
        step = self.chunk_rows
        for start in range(0, max(self.count, 1), step):
            chunk = self._array[start : start + step]
            if chunk.dtype == object:
                chunk = self._numbers(chunk, start)
            with np.errstate(over="ignore"):  # the library names the row that became infinite
                chunk = np.require(chunk, np.float32, ["C", "A", "E"])
            yield start, chunk

    def is_short(self, reads_per_row: int) -> bool:
        """Whether work that reads so many vectors for each row is over in a moment."""
        return bool(self.count * reads_per_row * max(self.dim, 128) <= _SHORT_VALUES)

    def _numbers(self, chunk: NDArray[Any], start: int) -> NDArray[Any]:
        """Refuse objects that a cast would let through, such as the string "1"."""
        if not all(map(_is_real, set(map(type, chunk.flat)))):
            row, value = next(
                (row, value)
                for (row, _), value in np.ndenumerate(chunk)
                if not _is_real(type(value))
            )
            held = reprlib.repr(value)
            raise TypeError(f"{self._name} row {start + row} has {held}; expected real numbers")
        try:
            return chunk.astype(np.float64)
        except OverflowError:
            row = np.argmax((abs(chunk) > 1e300).any(axis=1))
            raise ValueError(f"{self._name} row {start + row} overflows float32") from None


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Real | Decimal | np.bool_) or _foreign.is_ml_number(kind)


def id_array(values: Any, name: str = "ids") -> NDArray[np.int64]:
    """Convert one id or an array of them, exactly."""
    values = _foreign.plain(name, values)
    array = _as_array(name, values)
    if _foreign.is_ml_number(array.dtype.type):
        return _ml_ids(name, array)
    if isinstance(values, list | tuple) and (
        array.dtype.kind == "f"
        or (array.dtype.kind == "i" and {bool, np.bool_} & set(map(type, values)))
    ):
        array = np.array(values, dtype=object)  # numpy has rounded or cast a mixture of types
    if array.dtype.kind == "b":
        raise TypeError(
            f"{name} holds booleans; expected ids: turn a mask into them with ids[mask]"
        )
    if array.dtype.kind not in "iufO":
        held = "strings" if array.dtype.kind in "US" else None
        raise TypeError(f"{name} holds {held or array.dtype}; expected integers")

    if array.dtype.kind == "O":
        suspects: Any = range(array.size)
    elif array.dtype.kind == "f":
        exact = (array == np.floor(array)) & (abs(array) <= _largest_exact(array.dtype.type))
        suspects = np.flatnonzero(~exact)
    else:
        suspects = np.flatnonzero(array > np.uint64(INT64_MAX)) if array.dtype.kind == "u" else ()
    for row in suspects:
        _check_id(name, row, array.flat[row])
    return np.require(array, np.int64, ["C", "A", "E"])


def _ml_ids(name: str, array: NDArray[Any]) -> NDArray[np.int64]:
    """A narrow float may be the rounding of another id long before a float64 can."""
    floats = array.astype(np.float64)
    if _foreign.is_ml_float(array.dtype.type):
        rows = np.flatnonzero(abs(floats) > _largest_exact(array.dtype.type))
        if len(rows):
            raise _inexact(name, int(rows[0]), floats.flat[rows[0]])
    return id_array(floats, name)


def id_collection(values: Any, name: str) -> NDArray[np.int64]:
    """Convert ids whose order does not matter, which may come as a set or a dict's keys."""
    return id_array(list(values) if isinstance(values, Set) else values, name).reshape(-1)


def _largest_exact(float_type: type) -> int:
    """Above this, a float may be the rounding of another integer."""
    return min(int(2 ** (_foreign.mantissa_bits(float_type) + 1)) - 1, INT64_MAX)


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
    elif not INT64_MIN <= int(value) <= INT64_MAX:
        raise ValueError(f"{name} row {row} is {value}, which does not fit int64")
