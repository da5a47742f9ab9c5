"""Checks arguments that are single values. `name` is the argument's name, for the error."""

import math
import numbers
import operator
import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from annpar._native.header import MAX_DIM

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)
_MOST_FLOAT_BITS = 1023  # `float` may overflow on a longer integer.

_Value = TypeVar("_Value")


def fits_int64(number: int) -> bool:
    return INT64_MIN <= number <= INT64_MAX


def whole_number(name: str, value: Any, lowest: int = 1, highest: int | None = None) -> int:
    """Check an integer. Without `highest`, anything past int64 counts as its maximum."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected an integer")
    number = operator.index(value)
    if highest is None:
        if number < lowest:
            raise ValueError(f"{name} is {number}; expected at least {lowest}")
        return min(number, INT64_MAX)
    if not lowest <= number <= highest:
        raise ValueError(f"{name} is {number}; expected {lowest} to {highest}")
    return number


def dimension(name: str, value: Any) -> int:
    return whole_number(name, value, 1, MAX_DIM)


def optional_count(name: str, value: Any) -> int:
    """Check a positive integer or None, which the library takes as 0."""
    return 0 if value is None else whole_number(name, value)


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected a number")
    if isinstance(value, int) and value.bit_length() > _MOST_FLOAT_BITS:
        return math.inf if value > 0 else -math.inf
    number = float(value)
    if math.isnan(number):
        raise ValueError(f"{name} is nan; expected a number")
    return number


def seconds(name: str, value: Any) -> float:
    number = real_number(name, value)
    if number <= 0:
        raise ValueError(f"{name} is {value}; expected more than 0 seconds")
    return number


def timeout(value: Any) -> float | None:
    if value is None:
        return None
    number = real_number("timeout", value)
    if number < 0:
        raise ValueError(f"timeout is {value}; expected None, or at least 0 seconds")
    return number


def choice(name: str, value: Any, choices: Sequence[str]) -> int:
    """Check a string, and return its position among the choices."""
    if isinstance(value, str) and value in choices:
        return choices.index(value)
    error = ValueError if isinstance(value, str) else TypeError
    expected = " or ".join(map(repr, choices))
    raise error(f"{name} is {reprlib.repr(value)}; expected {expected}")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected True or False")
    return bool(value)


def optional_flag(name: str, value: Any) -> bool | None:
    return None if value is None else flag(name, value)


def optional_function(name: str, value: _Value) -> _Value:
    if value is not None and not callable(value):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected a function")
    return value
