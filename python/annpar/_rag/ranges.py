"""Finds the passages with a value in a range. Ranges seldom repeat, as in "the last hour"."""

import sqlite3
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar._rag import passages, tables
from annpar._rag.where import Range

_KEPT_COLUMNS = 8
# A column is read anew when this share of it, and so many passages besides, have come since.
_STALE_SHARE = 1 / 16
_LEAST_STALE = 1000


def _span(ordered: list[Any], wanted: Range) -> slice:
    """The part of a sorted list that meets every bound."""
    start = 0
    end = len(ordered)
    for sign, limit in wanted.bounds:
        match sign:
            case ">":
                start = max(start, bisect_right(ordered, limit))
            case ">=":
                start = max(start, bisect_left(ordered, limit))
            case "<":
                end = min(end, bisect_left(ordered, limit))
            case "<=":
                end = min(end, bisect_right(ordered, limit))
    return slice(start, end)


class _Column:
    """All values of one key and kind, in order. Python compares them exactly, as SQLite does."""

    def __init__(self, db: sqlite3.Cursor, name: tuple[bytes, int], last: int) -> None:
        query = "SELECT value, number FROM field_index WHERE key = ? AND kind = ? ORDER BY value"
        pairs = db.execute(query, name).fetchall()
        self._name = name
        self._last = last
        self._values = [value for value, _ in pairs]
        self._numbers = array("q", (number for _, number in pairs))
        self.stale_after = last + _LEAST_STALE + _STALE_SHARE * len(pairs)
        # Later passages are kept apart, where one is quick to insert.
        self._new_values: list[Any] = []
        self._new_numbers = array("q")

    def catch_up(self, db: sqlite3.Cursor, last: int) -> None:
        query = "SELECT number, metadata FROM passages WHERE number > ? AND number <= ?"
        for number, metadata in db.execute(query, (self._last, last)).fetchall():
            for key, kind, value in passages.fields(metadata):
                if (key, kind) == self._name:
                    place = bisect_right(self._new_values, value)
                    self._new_values.insert(place, value)
                    self._new_numbers.insert(place, number)
        self._last = last

    def within(self, wanted: Range) -> NDArray[np.int64]:
        old = self._numbers[_span(self._values, wanted)]
        new = self._new_numbers[_span(self._new_values, wanted)]
        return np.frombuffer(old + new, np.int64)


class Ranges:
    """SQLite answers, until that has cost as much as reading a key's values into memory would."""

    def __init__(self) -> None:
        self._columns: dict[tuple[bytes, int], _Column] = {}
        self._rows_read: Counter[tuple[bytes, int]] = Counter()

    def find(self, db: sqlite3.Cursor, wanted: Range, last: int) -> NDArray[np.int64]:
        name = wanted.key, wanted.kind
        column = self._columns.pop(name, None)
        if column is not None and last > column.stale_after:
            column = None
        if column is None and self._rows_read[name] > last:
            column = _Column(db, name, last)
            del self._rows_read[name]
        if column is None:
            return self._ask_sqlite(db, wanted)

        column.catch_up(db, last)
        self._columns[name] = column  # It goes back only now, since Ctrl-C may cut that short.
        if len(self._columns) > _KEPT_COLUMNS:
            oldest = next(iter(self._columns))
            del self._columns[oldest]
        return column.within(wanted)

    def _ask_sqlite(self, db: sqlite3.Cursor, wanted: Range) -> NDArray[np.int64]:
        name = wanted.key, wanted.kind
        signs, limits = zip(*wanted.bounds, strict=True)
        tests = "".join(f" AND value {sign} ?" for sign in signs)
        source = f"field_index WHERE key = ? AND kind = ?{tests}"
        found = tables.numbers_in(db, source, [(*name, *limits)])
        if len(found):
            self._rows_read[name] += len(found)
        return found
