"""Checks the texts, metadata, ids and embeddings that callers give, and makes rows of them."""

import json
import reprlib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from annpar import _inputs
from annpar._rag import passages
from annpar._rag.passages import Row, decoded, encoded


def from_arrow(value: Any) -> Any:
    """An Arrow table, column or scalar as Python's values. Anything else is left as it is."""
    convert = getattr(type(value), "to_pylist", None) or getattr(type(value), "as_py", None)
    if convert is None:
        return value
    try:
        return convert(value, maps_as_pydicts="strict")
    except TypeError:  # pyarrow before 20 lacks the option.
        return convert(value)
    except KeyError as error:
        raise ValueError(f"an Arrow map has a key twice: {error}") from None


def _plain(value: object) -> object:
    """The value in JSON's own types. `json` would turn a key such as 1 into "1"."""
    value = from_arrow(value)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {reprlib.repr(key)} is no string")
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_scalar = value is None or isinstance(value, float) or passages.field(value) is not None
    if not is_scalar:
        raise TypeError(
            f"{reprlib.repr(value)} is a {type(value).__name__}; "
            "expected strings, numbers, booleans, None, lists and dicts"
        )
    return value


def _metadata(row: int, metadata: object) -> bytes:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise TypeError(f"metadatas row {row} is {reprlib.repr(metadata)}; expected a dict or None")
    try:
        plain = _plain(metadata or {})
    except (TypeError, ValueError) as error:
        raise type(error)(f"metadatas row {row}: {error}") from None
    except RecursionError:
        raise ValueError(f"metadatas row {row} holds itself, or is nested too deeply") from None
    return encoded(json.dumps(plain, ensure_ascii=False, separators=(",", ":")))


def _listed(name: str, values: Any, one: type = str) -> list[Any]:
    """A list of the values. A single value of the type `one` counts as a list of one."""
    values = from_arrow(values)
    if isinstance(values, one):
        return [values]
    # Iterating over a frame or a dict would give its keys, and over bytes their numbers.
    would_mislead = isinstance(values, bytes | Mapping) or hasattr(values, "columns")
    if would_mislead or not isinstance(values, Iterable):
        raise TypeError(f"{name} is a {type(values).__name__}; expected a list")
    return [from_arrow(value) for value in values]


def strings(name: str, values: Any) -> list[bytes]:
    """One string or many, as stored."""
    values = _listed(name, values)
    for row, value in enumerate(values):
        if not isinstance(value, str):
            raise TypeError(f"{name} row {row} is {reprlib.repr(value)}; expected a string")
    return [encoded(value) for value in values]


def rows(texts: Any, metadatas: Any, ids: Any) -> list[Row]:
    """The checked rows for the arguments of `add`. Missing ids are made up."""
    is_paired = ids is not None or metadatas is not None
    if is_paired and any(isinstance(each, set | frozenset) for each in (texts, ids)):
        raise TypeError("a set has no order to pair the texts by; expected a list")
    texts = strings("texts", texts)
    missing = [None] * len(texts)
    metadatas = missing if metadatas is None else _listed("metadatas", metadatas, Mapping)
    ids = missing if ids is None else _listed("ids", ids)
    ids = strings("ids", [str(uuid.uuid4()) if id is None else id for id in ids])
    for name, given in (("metadatas", metadatas), ("ids", ids)):
        if len(given) != len(texts):
            raise ValueError(f"{name} has length {len(given)}; expected {len(texts)}, one per text")
    _require_distinct(ids)
    return [
        Row(id, text, _metadata(row, metadata), passages.digest(text))
        for row, (id, text, metadata) in enumerate(zip(ids, texts, metadatas, strict=True))
    ]


def _require_distinct(ids: list[bytes]) -> None:
    first_rows: dict[bytes, int] = {}
    for row, id in enumerate(ids):
        first = first_rows.setdefault(id, row)
        if first != row:
            raise ValueError(f"ids rows {first} and {row} are both {reprlib.repr(decoded(id))}")


def embeddings(values: Any, count: int) -> np.ndarray:
    """What a model gave for so many texts, as a matrix."""
    given = _inputs.Rows("the result of embed", values)
    if given.count != count:
        raise ValueError(f"embed gave {given.count} vectors; expected {count}, one per text")
    _inputs.dimension("the length of an embedding", given.dim)
    return np.concatenate([chunk for _, chunk in given.chunks()], dtype=np.float64)


def unit_vectors(values: Any, text_rows: Sequence[int]) -> list[bytes]:
    """The embeddings as stored. At length 1, none can be refused by the index later."""
    vectors = embeddings(values, len(text_rows))
    lengths = np.linalg.norm(vectors, axis=1)
    for row, length in zip(text_rows, lengths, strict=True):
        if not 0 < length < np.inf:
            fault = "is a zero vector" if length == 0 else "holds NaN or infinity"
            raise ValueError(f"the embedding of texts row {row} {fault}, so it has no direction")
    units = (vectors / lengths[:, None]).astype("<f4")
    return [unit.tobytes() for unit in units]
