"""Passages, and the bytes and fields that they are stored as. Pickles name this module."""

import hashlib
import json
import math
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from annpar import _inputs

# Values of different kinds never match, so True is not 1.
BOOLEAN = 0
NUMBER = 1
STRING = 2
# These kinds note that a key holds a dict, or a list with items. Their value is 0.
DICT = 3
LIST = 4
# A field is a kind and a value.
Field = tuple[int, int | float | bytes]

# The LlamaIndex store keeps each node under this key. Its JSON is too large to index.
NODE_KEY = "_annpar_node"
_UNINDEXED = f"{NODE_KEY}._node_content"


class Passage(NamedTuple):
    id: str
    text: str
    metadata: dict[str, Any]


class Hit(NamedTuple):
    """A passage that was found. `score` is 1 - cosine distance / 2, from 0 to 1."""

    id: str
    text: str
    metadata: dict[str, Any]
    score: float


def score(distance: float) -> float:
    """A hit's score for a cosine distance, which rounding may have left outside 0 to 2."""
    return min(max(1 - distance / 2, 0.0), 1.0)


def cosine(hit: Hit) -> float:
    return 2 * hit.score - 1


class Row(NamedTuple):
    """A passage as stored. `digest` names its vector."""

    id: bytes
    text: bytes
    metadata: bytes
    digest: bytes


def encoded(text: str) -> bytes:
    """Text from PDFs and file names can hold lone surrogates, which must come back too."""
    return text.encode("utf-8", "surrogatepass")


def decoded(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogatepass")


def passage(id: bytes, text: bytes, metadata: bytes) -> Passage:
    return Passage(decoded(id), decoded(text), json.loads(decoded(metadata)))


def digest(content: bytes, kind: bytes = b"text") -> bytes:
    return hashlib.blake2b(content, digest_size=20, person=kind).digest()


def field(value: object) -> Field | None:
    """A value as conditions see it, or None if they do not."""
    if isinstance(value, str):
        return STRING, encoded(value)
    if isinstance(value, bool):
        return BOOLEAN, int(value)
    if isinstance(value, int):
        if not _inputs.fits_int64(value):
            raise ValueError(f"{reprlib.repr(value)} does not fit int64; expected it as a string")
        return NUMBER, value
    if isinstance(value, float) and not math.isnan(value):
        return NUMBER, value
    return None


def fields(metadata: bytes) -> Iterator[tuple[bytes, int, int | float | bytes]]:
    """The key, kind and value of everything in stored metadata that a condition can match.

    A key of a nested dict is joined to the dict's own by a dot. An item has its list's key.
    """
    pending = list(json.loads(decoded(metadata)).items())
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            yield encoded(key), DICT, 0
            pending += ((f"{key}.{inner}", item) for inner, item in value.items())
        elif isinstance(value, list) and value:
            yield encoded(key), LIST, 0
            pending += ((key, item) for item in value)
        elif key != _UNINDEXED:
            found = field(value)
            if found is not None:
                yield encoded(key), *found
