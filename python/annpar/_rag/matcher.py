"""Finds the numbers of the passages that meet a condition, and remembers recent conditions."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from annpar._index.filters import Filter
from annpar._rag import tables
from annpar._rag.ranges import Ranges
from annpar._rag.where import All, Caseless, Condition, Lookup, Not, Range

_REMEMBERED = 64
_LEAST_UNION = 1 << 18  # Fewer numbers than this are not worth sorting.
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Matches:
    """These numbers, or all but these. Some may be repeated, or of removed passages."""

    numbers: NDArray[np.int64]
    negated: bool = False

    @cached_property
    def filter(self) -> Filter:
        return Filter(self.numbers, exclude=self.negated)


@dataclass(frozen=True)
class _Memory:
    matches: Matches
    last: int  # Passages up to this number have been looked at.
    limit: int  # With more numbers than this, many may be of removed passages.


class Matcher:
    """A changed passage gets a new number, so after a write only higher ones need a look."""

    def __init__(self) -> None:
        self._recent: dict[Condition, _Memory] = {}
        self._ranges = Ranges()

    def matches(self, db: sqlite3.Cursor, condition: Condition, last: int) -> Matches:
        memory = self._recent.pop(condition, None)
        if memory is None or len(memory.matches.numbers) > memory.limit:
            found = self._find(db, condition, 0, last)
            memory = _Memory(found, last, 2 * len(found.numbers) + 1024)
        elif memory.last < last:
            found = memory.matches
            new = self._find(db, condition, memory.last, last).numbers
            if len(new):
                found = replace(found, numbers=np.concatenate([found.numbers, new]))
            memory = _Memory(found, last, memory.limit)
        self._recent[condition] = memory
        while len(self._recent) > _REMEMBERED:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
        return memory.matches

    def _find(self, db: sqlite3.Cursor, condition: Condition, after: int, last: int) -> Matches:
        """The matches among the numbers above `after`."""

        def matches_of(part: Condition) -> Matches:
            whole = self.matches(db, part, last)
            if not after:
                return whole
            return replace(whole, numbers=whole.numbers[whole.numbers > after])

        match condition:
            case Lookup(source, parameters):
                arguments = ((*each, after) for each in parameters)
                return Matches(tables.numbers_in(db, f"{source} AND number > ?", arguments))
            case Range():
                numbers = self._ranges.find(db, condition, last)
                return Matches(numbers[numbers > after] if after else numbers)
            case Caseless(key, lowered):
                strings = tables.strings_under(db, key, after)
                holding = (number for number, text in strings if lowered in text.lower())
                return Matches(np.fromiter(holding, np.int64))
            case Not(part):
                found = matches_of(part)
                return replace(found, negated=not found.negated)
            case All(parts):
                return _common(map(matches_of, parts))


class _Union:
    """Gathers numbers, and drops the repeats before they outweigh the rest."""

    def __init__(self) -> None:
        self._parts = [_NONE]
        self._size = 0
        self._limit = _LEAST_UNION

    def add(self, numbers: NDArray[np.int64]) -> None:
        self._parts.append(numbers)
        self._size += len(numbers)
        if self._size > self._limit:
            distinct = np.unique(self.numbers())
            self._parts = [distinct]
            self._size = len(distinct)
            self._limit = _LEAST_UNION + 2 * len(distinct)

    def numbers(self) -> NDArray[np.int64]:
        return np.concatenate(self._parts)


def _common(parts: Iterable[Matches]) -> Matches:
    """What all parts match. It takes them one at a time, since each may hold every passage."""
    required = None
    forbidden = _Union()
    for part in parts:
        if part.negated:
            forbidden.add(part.numbers)
        elif required is None:
            required = part.numbers
        else:
            fewer, more = sorted((required, part.numbers), key=len)
            required = fewer[np.isin(fewer, more)]
    if required is None:
        return Matches(forbidden.numbers(), negated=True)
    return Matches(required[~np.isin(required, forbidden.numbers())])
