"""Turns LlamaIndex's filters into conditions that match as in its `SimpleVectorStore`.

That store compares as Python does, so True is 1 here, and `in` also looks in strings and dicts.
"""

import operator
import reprlib
from collections.abc import Iterable
from typing import Any

from llama_index.core.vector_stores.types import (
    FilterCondition,
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
)

from annpar._rag import passages, where
from annpar._rag.passages import BOOLEAN, DICT, LIST, NUMBER, STRING
from annpar._rag.where import FIELDS, Caseless, Condition, Lookup, Not, Range, all_of, any_of

_COMPARISONS = {
    FilterOperator.GT: operator.gt,
    FilterOperator.GTE: operator.ge,
    FilterOperator.LT: operator.lt,
    FilterOperator.LTE: operator.le,
}
# LlamaIndex's own store has this key beside a node's metadata.
_MOVED_KEYS = {"_node_type": f"{passages.NODE_KEY}._node_type"}


class _Key:
    """The conditions on one key of the metadata."""

    def __init__(self, key: str) -> None:
        self._name = f"the filter on {key!r}"
        self._key = passages.encoded(_MOVED_KEYS.get(key, key))
        self._is_no_list = Not(where.equal_to(self._key, [(LIST, 0)]))

    def listed(self, values: object) -> list[Any]:
        return list(where.checked_list(self._name, values))

    def equals(self, values: Iterable[object]) -> Condition:
        fields = [where.checked_field(self._name, value) for value in values]
        for zero_or_one in (0, 1):
            alike = [(BOOLEAN, zero_or_one), (NUMBER, zero_or_one)]
            if any(field in fields for field in alike):
                fields += alike
        return where.equal_to(self._key, fields)

    def compares(self, sign: FilterOperator, value: object) -> Condition:
        kind, limit = where.checked_field(self._name, value)
        bounds = ((sign.value, limit),)
        if kind == STRING:
            return Range(self._key, STRING, bounds)
        booleans = [(BOOLEAN, each) for each in (0, 1) if _COMPARISONS[sign](each, limit)]
        return any_of([Range(self._key, NUMBER, bounds), where.equal_to(self._key, booleans)])

    def contains(self, values: list[Any]) -> Condition:
        """Any of the values is an item of a list, a part of a string or a key of a dict."""
        texts = [value for value in values if isinstance(value, str)]
        nested_keys = tuple((self._key + b"." + passages.encoded(text),) for text in texts)
        has_key = all_of([where.equal_to(self._key, [(DICT, 0)]), Lookup(FIELDS, nested_keys)])
        in_dict = all_of([has_key, self._is_no_list])
        return any_of([self.equals(values), self.has_text(texts), in_dict])

    def has_text(self, texts: Iterable[object]) -> Condition:
        parts = tuple((self._key, STRING, passages.encoded(self._text(each))) for each in texts)
        found = Lookup(f"{FIELDS} AND kind = ? AND instr(value, ?)", parts)
        return all_of([found, self._is_no_list])

    def has_text_in_any_case(self, text: object) -> Condition:
        return all_of([Caseless(self._key, self._text(text).lower()), self._is_no_list])

    def is_empty(self) -> Condition:
        """None and [] leave no field, and "" is the one field that does not count."""
        others = f"{FIELDS} AND NOT (kind = ? AND value = ?)"
        return Not(Lookup(others, ((self._key, STRING, b""),)))

    def _text(self, value: object) -> str:
        if not isinstance(value, str):
            raise TypeError(f"{self._name} has {reprlib.repr(value)}; expected a string")
        return value


def _filter(given: MetadataFilter) -> Condition:
    key = _Key(given.key)
    value = given.value
    match given.operator:
        case FilterOperator.EQ:
            return key.equals([value])
        case FilterOperator.NE:
            return Not(key.equals([value]))
        case FilterOperator.IN:
            return key.equals(key.listed(value))
        case FilterOperator.NIN:
            return Not(key.equals(key.listed(value)))
        case sign if sign in _COMPARISONS:
            return key.compares(FilterOperator(sign), value)
        case FilterOperator.CONTAINS:
            return key.contains([value])
        case FilterOperator.ANY:
            return key.contains(key.listed(value))
        case FilterOperator.ALL:
            values = value if isinstance(value, list) else [value]
            if not values:
                raise ValueError(f"the filter 'all' on {given.key!r} has no values")
            return all_of(key.contains([each]) for each in values)
        case FilterOperator.TEXT_MATCH:
            return key.has_text([value])
        case FilterOperator.TEXT_MATCH_INSENSITIVE:
            return key.has_text_in_any_case(value)
        case FilterOperator.IS_EMPTY:
            return key.is_empty()
    raise ValueError(f"annpar has no filter operator {given.operator.value!r}")


def parse(given: MetadataFilter | MetadataFilters, depth: int = 0) -> Condition:
    if not isinstance(given, MetadataFilters):
        return _filter(given)
    if depth > where.MAX_DEPTH:
        raise ValueError(f"filters is nested more than {where.MAX_DEPTH} deep")
    if not given.filters:
        raise ValueError("filters is empty; to allow everything, pass None")
    parts = [parse(part, depth + 1) for part in given.filters]
    if given.condition == FilterCondition.OR:
        return any_of(parts)
    if given.condition == FilterCondition.NOT:
        return Not(any_of(parts))
    return all_of(parts)
