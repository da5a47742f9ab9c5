"""Parses `where` into lookups. Keys and values only ever become parameters of fixed SQL."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from annpar._rag import checks, passages

FIELDS = "field_index WHERE key = ?"
_RANGES = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_OPERATORS = ("$eq", "$ne", "$in", "$nin", "$exists", *_RANGES)
MAX_DEPTH = 50


@dataclass(frozen=True)
class Lookup:
    """The passages that the end of a SELECT gives, with any of the tuples of parameters."""

    source: str
    parameters: tuple[tuple[object, ...], ...]


@dataclass(frozen=True)
class Range:
    """The passages with a value of a key and kind that meets every bound, such as (">=", 5)."""

    key: bytes
    kind: int
    bounds: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Caseless:
    """The passages with a string under a key that holds `lowered` once it is in lower case."""

    key: bytes
    lowered: str


@dataclass(frozen=True)
class All:
    parts: tuple["Condition", ...]


@dataclass(frozen=True)
class Not:
    part: "Condition"


Condition = Lookup | Range | Caseless | All | Not


def all_of(parts: Iterable[Condition]) -> Condition:
    listed = tuple(parts)
    return listed[0] if len(listed) == 1 else All(listed)


def any_of(parts: Iterable[Condition]) -> Condition:
    return Not(all_of(map(Not, parts)))


def equal_to(key: bytes, fields: Iterable[passages.Field]) -> Lookup:
    """The passages that have any of the kinds and values under a key."""
    parameters = tuple((key, *field) for field in dict.fromkeys(fields))
    return Lookup(f"{FIELDS} AND kind = ? AND value = ?", parameters)


def selection(ids: Any, where: Any) -> Condition | None:
    """The passages that have one of the ids and meet `where`. None for either allows all."""
    parts = [] if where is None else [parse(where)]
    if ids is not None:
        wanted = tuple((id,) for id in checks.strings("ids", ids))
        parts.append(Lookup("passages WHERE id = ?", wanted))
    return all_of(parts) if parts else None


def parse(where: object, depth: int = 0) -> Condition:
    if not isinstance(where, Mapping):
        raise TypeError(f"where holds {reprlib.repr(where)}; expected a dict of conditions")
    if not where:
        raise ValueError("where holds an empty condition; to allow everything, pass None")
    if depth > MAX_DEPTH:
        raise ValueError(f"where is nested more than {MAX_DEPTH} deep")
    return all_of(_entry(key, value, depth + 1) for key, value in where.items())


def _entry(key: object, value: Any, depth: int) -> Condition:
    if not isinstance(key, str):
        raise TypeError(f"where has the key {reprlib.repr(key)}; expected a string")
    if not key.startswith("$"):
        return _on_key(key, value if isinstance(value, Mapping) else {"$eq": value})
    if key == "$not":
        return Not(parse(value, depth))
    if key not in ("$and", "$or"):
        raise ValueError(
            f"where has the unknown operator {key!r}; expected $and, $or, $not or a key"
        )
    name = f"where[{key!r}]"
    parts = [parse(part, depth) for part in checked_list(name, value)]
    if not parts:
        raise ValueError(f"{name} is empty; expected at least one condition")
    return all_of(parts) if key == "$and" else any_of(parts)


def _on_key(key: str, tests: Mapping[str, Any]) -> Condition:
    name = f"where[{key!r}]"
    stored_key = passages.encoded(key)
    if not tests:
        raise ValueError(f"{name} is an empty condition; expected a value or an operator")
    parts: list[Condition] = []
    for operator, value in tests.items():
        if operator not in _OPERATORS:
            raise ValueError(
                f"{name} has the unknown operator {operator!r}; expected {', '.join(_OPERATORS)}. "
                f"A key of a nested dict is written '{key}.{operator}'"
            )
        if operator == "$exists":
            parts.append(_existence(name, stored_key, value))
        elif operator not in _RANGES:
            parts.append(_equality(name, stored_key, operator, value))
    if not tests.keys().isdisjoint(_RANGES):  # All bounds together make one range.
        parts.append(_range(name, stored_key, tests))
    return all_of(parts)


def _existence(name: str, key: bytes, value: object) -> Condition:
    kind, must_exist = checked_field(name, value)
    if kind != passages.BOOLEAN:
        raise TypeError(f"{name} has $exists: {reprlib.repr(value)}; expected True or False")
    # A list counts only by its items.
    exists = Lookup(f"{FIELDS} AND kind != ?", ((key, passages.LIST),))
    return exists if must_exist else Not(exists)


def _equality(name: str, key: bytes, operator: str, value: object) -> Condition:
    values = checked_list(name, value) if operator in ("$in", "$nin") else [value]
    equals = equal_to(key, (checked_field(name, each) for each in values))
    return equals if operator in ("$eq", "$in") else Not(equals)


def _range(name: str, key: bytes, tests: Mapping[str, Any]) -> Range:
    kinds = set()
    bounds = []
    for operator, sign in _RANGES.items():
        if operator in tests:
            kind, limit = checked_field(name, tests[operator])
            kinds.add(kind)
            bounds.append((sign, limit))
    if kinds not in ({passages.NUMBER}, {passages.STRING}):
        raise TypeError(f"{name} is {reprlib.repr(tests)}; expected a range of numbers or strings")
    [kind] = kinds
    return Range(key, kind, tuple(bounds))


def checked_list(name: str, values: object) -> Iterable[Any]:
    values = checks.from_arrow(values)
    if values is None:
        raise ValueError(f"{name} has None; expected a list")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} has {reprlib.repr(values)}; expected a list")
    return values


def checked_field(name: str, value: object) -> passages.Field:
    value = checks.from_arrow(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    found = passages.field(value)
    if found is not None:
        return found
    if value is None or isinstance(value, float):
        raise ValueError(f"{name} has {value}, which nothing equals; expected a value")
    hint = ", or $in for any of several" if isinstance(value, list | tuple | set) else ""
    raise TypeError(f"{name} has {reprlib.repr(value)}; expected a string, number or boolean{hint}")
