"""What a message's key and value mean."""

import json
import re
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from annpar._errors import Error

_INTEGER = re.compile(rb"\s*[-+]?\d+\s*")
# This matches 8 or more characters of a list of numbers, with a comma or a bracket among them.
_NUMBERS = re.compile(rb"(?=.*[,\[])[-+.,eE\d\s\[\]]{8,}", re.DOTALL)
# This matches printable ASCII, perhaps after a byte order mark.
_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?P<first>[!-~])[\s!-~]*")
# Fewer floats than this can spell the start of some JSON by chance.
_TELLING_DIM = 8


@dataclass(eq=False)
class BadMessageError(Error):
    """A message that holds no id, or no vector that the index takes. `__cause__` says why."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str

    def __str__(self) -> str:
        place = f"offset {self.offset} of partition {self.partition} of {self.topic!r}"
        return f"the message at {place} is bad: {self.reason}"


class UnknownDimError(ValueError):
    """Raw bytes do not say how wide their numbers are, so the index has to know its `dim`."""


def id_of(key: bytes) -> int:
    if not _INTEGER.fullmatch(key):
        raise ValueError(
            f"its key is {reprlib.repr(key)}; expected an integer as text, or a key_decoder"
        )
    return int(key)


def vector_of(value: bytes, dim: int | None) -> Any:
    """A JSON array, or else little-endian float32."""
    if _is_json(value, dim):
        try:
            return json.loads(value)
        except ValueError as error:
            raise ValueError(f"its value is text, but no JSON: {error}") from None
    floats, spare_bytes = divmod(len(value), 4)
    has_right_count = floats == dim if dim else floats > 0
    if spare_bytes or not has_right_count:
        size = f"{4 * dim} bytes" if dim else "a whole number"
        raise ValueError(
            f"its value has {len(value)} bytes; expected {size} of float32, or a JSON array"
        )
    if dim is None:
        raise UnknownDimError(
            f"a message has {len(value)} raw bytes, which could be float32 or float64: "
            "give the index its dim, or pass a decoder"
        )
    return np.frombuffer(value, "<f4")


def _is_json(value: bytes, dim: int | None) -> bool:
    """Floats can be text, too: 0.7 is b"333?". So text of a vector's size must look the part."""
    text = _TEXT.fullmatch(value)
    if text is None:
        return False
    if dim is None or len(value) != 4 * dim:
        return True
    if _NUMBERS.fullmatch(value):
        return True
    opens_as_json = text["first"] in b"[{"
    closes_as_json = value.rstrip()[-1] in b"]}"
    return opens_as_json and (closes_as_json or dim >= _TELLING_DIM)
