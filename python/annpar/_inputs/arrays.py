"""Makes a numpy array of whatever was passed as vectors or as ids."""

from typing import Any

import numpy as np

# numpy would import this on first use, and a child that is forked meanwhile would hang on it.
from numpy import ma
from numpy.typing import NDArray

from annpar._inputs import foreign

# For `np.require`: the library reads plain ndarrays that are contiguous and aligned.
NATIVE_LAYOUT: Any = ("C", "A", "E")


def as_array(name: str, values: Any) -> NDArray[Any]:
    """A view of `values` where one can be had, in whatever type and layout."""
    is_sparse = hasattr(type(values), "toarray") or getattr(values, "is_sparse", None) is True
    if is_sparse:
        raise TypeError(f"{name} is a sparse matrix; expected a dense array")
    if isinstance(values, ma.MaskedArray) and ma.is_masked(values):
        masked = np.argwhere(np.atleast_1d(values.mask))
        raise ValueError(f"{name} row {masked[0, 0]} is masked")

    values = foreign.plain(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: {_odd_row(values) or error}") from None
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"{name} is a {type(values).__name__}; expected an array of numbers")
    return array


def _odd_row(rows: Any) -> str | None:
    """Describe the first row whose shape is not that of row 0."""
    shapes = [np.asarray(row, dtype=object).shape for row in rows]
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            return f"row {row} has shape {shape}, and row 0 has {shapes[0]}"
    return None
