"""Passages with their vectors. The database is the truth, which each call catches up with."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar._errors import CorruptIndexError
from annpar._files import PathLike
from annpar._rag import passages, tables
from annpar._rag.database import FILE_NAME, Database
from annpar._rag.matcher import Matcher
from annpar._rag.passages import Hit, Passage, Row
from annpar._rag.replica import Replica, SnapshotGoneError, State
from annpar._rag.where import Condition

# Questions are harder queries than the passages that the index measures itself on, and a search
# takes little time beside an embedding.
_RECALL = 0.999

_Result = TypeVar("_Result")
_Work = Callable[[sqlite3.Cursor], _Result]


def _folder(path: PathLike) -> Path:
    if (name := os.fsdecode(path)) in ("", ":memory:"):
        raise ValueError(f"path is {name!r}; expected a folder, or None for memory")
    if os.path.isfile(name):
        raise NotADirectoryError(f"path is the file {name!r}; expected a folder")
    return Path(name).resolve()


class Collection:
    def __init__(self, path: PathLike | None) -> None:
        self.folder = None if path is None else _folder(path)
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        self._database, self._replica = Database(self.folder), Replica(self.folder)
        self._matcher, self._matched_epoch = Matcher(), -1
        self.read(State.of)
        if self._replica.lacks_snapshot and self._database.is_writable:
            self.write(State.of)

    def read(self, work: _Work[_Result], *, write: bool = False) -> _Result:
        def caught_up(db: sqlite3.Cursor) -> _Result:
            self._state = self._replica.catch_up(db)
            if self._matched_epoch != self._state.epoch:  # the folder may be another by now
                self._matcher, self._matched_epoch = Matcher(), self._state.epoch
            return work(db)

        while True:
            with suppress(SnapshotGoneError):
                return self._database.run(caught_up, write=write)

    def write(self, change: _Work[_Result], progress: bool | None = False) -> _Result:
        result, outdated = self.read(
            lambda db: (change(db), self._replica.save_if_due(db, progress)), write=True
        )
        if outdated:
            with suppress(OSError):
                outdated.unlink()
        self._database.run(lambda db: self._replica.follow_write(db, progress))
        return result

    def known_vectors(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted = set(digests)

        def work(db: sqlite3.Cursor) -> dict[bytes, bytes]:
            known = {}
            for digest in wanted:
                query = "SELECT vector FROM vectors WHERE digest = ?"
                if found := db.execute(query, (digest,)).fetchone():
                    known[digest] = found[0]
                elif found := db.execute(
                    "SELECT number FROM passages WHERE digest = ? LIMIT 1", (digest,)
                ).fetchone():
                    known[digest] = self._replica.index.get(found[0]).tobytes()
            return known

        return self.read(work)

    def keep_vectors(self, vectors: Mapping[bytes, bytes]) -> None:
        """Hold vectors whose passages are yet to come, so that a failed add has not wasted them."""
        self._database.run(lambda db: tables.keep_vectors(db, vectors), write=True)

    def put(
        self, rows: Sequence[Row], vectors: Mapping[bytes, bytes], progress: bool | None = False
    ) -> list[str]:
        if rows:
            self.write(lambda db: tables.put(db, rows, vectors), progress)
        return [passages.decoded(row.id) for row in rows]

    def _numbers(self, db: sqlite3.Cursor, condition: Condition | None) -> list[int]:
        if condition is None:
            return sorted(tables.all_numbers(db))
        matches = self._matcher.matches(db, condition, self._state.last)
        numbers = set(matches.numbers.tolist())
        return sorted(tables.all_numbers(db) - numbers if matches.negated else numbers)

    def remove(self, condition: Condition | None) -> int:
        return self.write(lambda db: tables.delete(db, self._numbers(db, condition)))

    def select(self, condition: Condition | None) -> list[Passage]:
        return self.read(lambda db: tables.passages_at(db, self._numbers(db, condition)))

    def ids(self, condition: Condition | None) -> list[str]:
        return self.read(lambda db: tables.ids_at(db, self._numbers(db, condition)))

    def has(self, id: str) -> bool:
        return self.read(lambda db: tables.number_of(db, passages.encoded(id))) is not None

    def get(self, ids: Any) -> list[Passage]:
        """The passages in the order of the ids. Unknown ones are passed over."""
        wanted = passages.strings("ids", ids)
        return self.read(
            lambda db: tables.passages_at(
                db, filter(None, (tables.number_of(db, id) for id in wanted))
            )
        )

    def _nearest(
        self,
        db: sqlite3.Cursor,
        vector: ArrayLike,
        k: int,
        where: Condition | None,
        exact: bool,
    ) -> tuple[list[Hit], NDArray[np.int64]]:
        allowed = self._matcher.matches(db, where, self._state.last).filter if where else None
        numbers, distances = self._replica.index.search(
            vector, k, recall=None if exact else _RECALL, filter=allowed, exact=exact
        )
        if numbers.ndim != 1:
            raise ValueError(f"the query has shape {np.shape(vector)}; expected one vector")
        found = tables.passages_at(db, numbers.tolist())
        if len(found) != len(numbers):
            raise CorruptIndexError(f"the index in {self.folder} is not that of its {FILE_NAME}")
        return [
            Hit(*passage, min(max(1 - distance / 2, 0.0), 1.0))
            for passage, distance in zip(found, distances.tolist(), strict=True)
        ], numbers

    def search(
        self, vector: ArrayLike, k: int, where: Condition | None, exact: bool = False
    ) -> list[Hit]:
        return self.read(lambda db: self._nearest(db, vector, k, where, exact)[0])

    def search_with_vectors(
        self, vector: ArrayLike, k: int, where: Condition | None
    ) -> tuple[list[Hit], NDArray[np.float32]]:
        def work(db: sqlite3.Cursor) -> tuple[list[Hit], NDArray[np.float32]]:
            hits, numbers = self._nearest(db, vector, k, where, exact=False)
            return hits, self._replica.index.get(numbers)

        return self.read(work)

    def size(self) -> int:
        return self.read(lambda db: len(self._replica.index))

    def copy_to(self, path: PathLike) -> None:
        """Make a folder hold these passages and no others, in one write of what differs."""
        if _folder(path) == self.folder:
            return

        def contents(db: sqlite3.Cursor) -> tuple[list[Row], dict[bytes, bytes]]:
            numbers = self._numbers(db, None)
            rows = [row for number in numbers if (row := tables.row_at(db, number))]
            vectors = self._replica.index.get(np.array(numbers, np.int64))
            return rows, {
                row.digest: each.tobytes() for row, each in zip(rows, vectors, strict=True)
            }

        def become(db: sqlite3.Cursor) -> None:
            kept = {tables.number_of(db, row.id) for row in rows}
            tables.delete(db, sorted(tables.all_numbers(db) - kept))
            tables.put(db, rows, vectors)

        rows, vectors = self.read(contents)
        target = Collection(path)
        try:
            target.write(become)
        finally:
            target.close()

    @classmethod
    def copy_of(cls, path: PathLike) -> "Collection":
        """A copy in memory of a folder that exists."""
        (_folder(path) / FILE_NAME).stat()
        source, copy = cls(path), cls(None)
        try:
            source.read(copy._database.overwrite_with)
        finally:
            source._database.close()
        copy._replica, copy._replica.folder = source._replica, None
        copy.write(State.of)
        return copy

    def close(self) -> None:
        self._database.close()
        self._replica.index.close()
