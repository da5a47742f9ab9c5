"""Converts the values of Arrow, PyTorch, ml_dtypes and GPUs that numpy cannot read as they are.

None of these is imported here: if a value comes from one of them, it has been imported already.
"""

import sys
from typing import Any

import numpy as np

from annpar._inputs import gpu_arrays

# The types of tensor that numpy lacks. float32 holds all their values.
_NARROW_FLOATS = ("bfloat16", "float8")


def plain(name: str, values: Any) -> Any:
    """`values` in a form that `np.asarray` reads."""
    if isinstance(values, list | tuple):
        kinds = set(map(type, values))
        if any(map(_is_foreign, kinds)):
            return [plain(name, each) for each in values]
        return values
    values = gpu_arrays.on_host(name, values)
    if _is_tensor(type(values)):
        return _from_tensor(values)
    if _is_arrow(type(values)):
        return _from_arrow(name, values)
    return values


def is_ml_number(kind: type) -> bool:
    """Whether this is one of the real types of ml_dtypes, such as bfloat16 or int4."""
    is_ml_type = kind.__module__ == "ml_dtypes" and issubclass(kind, np.generic)
    return is_ml_type and bool(np.can_cast(kind, np.float32))


def is_ml_float(kind: type) -> bool:
    return is_ml_number(kind) and "float" in kind.__name__


def mantissa_bits(kind: type) -> int:
    library = sys.modules["ml_dtypes"] if is_ml_float(kind) else np
    return int(library.finfo(kind).nmant)


def _is_foreign(kind: type) -> bool:
    return _is_tensor(kind) or _is_arrow(kind) or gpu_arrays.may_be_on_gpu(kind)


def _is_tensor(kind: type) -> bool:
    return hasattr(kind, "detach")


def _from_tensor(tensor: Any) -> Any:
    without_gradient = tensor.detach()
    if any(name in str(tensor.dtype) for name in _NARROW_FLOATS):
        return without_gradient.float()
    return without_gradient


def _is_arrow(kind: type) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and issubclass(kind, (arrow.Scalar, arrow.Array, arrow.ChunkedArray))


def _from_arrow(name: str, values: Any) -> Any:
    arrow = sys.modules["pyarrow"]
    if isinstance(values, arrow.Scalar):
        return _from_arrow_scalar(name, values)
    if values.null_count:  # numpy would turn a column of integers with a null into floats.
        row = np.argmax(np.asarray(values.is_null()))
        raise ValueError(f"{name} row {row} is null; expected a value")
    return values


def _from_arrow_scalar(name: str, scalar: Any) -> Any:
    """One cell of a table, or one row of a table of numbers."""
    arrow = sys.modules["pyarrow"]
    if not scalar.is_valid:
        raise ValueError(f"{name} has a null; expected a value")
    if isinstance(scalar, arrow.StructScalar):
        cells = [_from_arrow_scalar(name, cell) for cell in scalar.values()]
        return cells[0] if len(cells) == 1 else cells
    if isinstance(scalar, arrow.ListScalar):
        return np.asarray(scalar.values)
    return scalar.as_py()
