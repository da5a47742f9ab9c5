"""Passages with their vectors. The database is the truth, which each call catches up with."""

import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _exit
from annpar._errors import CorruptIndexError
from annpar._index.graph import Index
from annpar._inputs.paths import PathLike
from annpar._rag import checks, erasure, folders, model, passages, schema, tables
from annpar._rag.database import FILE_NAME, Database
from annpar._rag.matcher import Matcher, Matches
from annpar._rag.passages import Hit, Passage, Row
from annpar._rag.replica import Replica
from annpar._rag.tables import State
from annpar._rag.where import Condition

# Questions are harder queries than the passages that the index measures itself on, and a search
# takes little time beside an embedding.
_RECALL = 0.999

_Result = TypeVar("_Result")
_Work = Callable[[sqlite3.Cursor], _Result]


class Collection:
    def __init__(self, path: PathLike | None) -> None:
        self.folder = None if path is None else folders.resolved(path)
        self.probe = model.Probe()  # It identifies the model whose vectors the caller passes.
        self._database = Database(self.folder)
        self._replica = Replica(self.folder)
        self._matcher = Matcher()
        self._matched_epoch = -1
        self._stand_in: schema.StandIn | None = None
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def prepare(self) -> None:
        """Load the index, and take on what an older annpar or a killed process has left undone."""
        needs_write = self.read(schema.is_outdated) or self._replica.lacks_snapshot
        if not self.folder or not self._database.is_writable:
            return
        if needs_write:
            with suppress(OSError):  # On a full disk, the folder can still be searched.
                self.write(_no_change)
        if self._is_erasure_abandoned():
            _to_erase[self.folder] = weakref.ref(self)

    def read(self, work: _Work[_Result], *, write: bool = False) -> _Result:
        """Do work in one transaction, once the index has caught up with the database."""

        def caught_up(db: sqlite3.Cursor) -> _Result:
            self._state = self._replica.catch_up(db)
            if self._matched_epoch != self._state.epoch:  # The folder may have been replaced.
                self._matcher = Matcher()
                self._stand_in = None
                self._matched_epoch = self._state.epoch
            return work(db)

        return self._database.run(caught_up, write=write)

    def write(self, change: _Work[_Result], progress: bool | None = False) -> _Result:
        """Make a change in one transaction, with any upgrade or snapshot that is due."""

        def work(db: sqlite3.Cursor) -> tuple[_Result, Path | None]:
            upgrades = schema.is_outdated(db)
            if upgrades:
                schema.upgrade(db)
            result = change(db)
            has_removed = State.of(db).removed > self._state.removed
            if self.folder and (has_removed or upgrades):
                _to_erase[self.folder] = weakref.ref(self)
            outdated_snapshot = self._replica.save_if_due(db, progress)
            return result, outdated_snapshot

        result, outdated_snapshot = self.read(work, write=True)
        if outdated_snapshot:
            with suppress(OSError):
                outdated_snapshot.unlink()
        self._database.run(lambda db: self._replica.follow_write(db, progress))
        return result

    def check_model(self, db: sqlite3.Cursor) -> bool:
        return model.check(db, self.probe, self.folder)

    def known_vectors(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        """The vectors that are stored already, by digest, which need not be embedded again."""
        wanted = set(digests)

        def work(db: sqlite3.Cursor) -> dict[bytes, bytes]:
            if not self.check_model(db):
                return {}
            known = {}
            for digest in wanted:
                vector = self._stored_vector(db, digest)
                if vector is not None:
                    known[digest] = vector
            return known

        return self.read(work)

    def _stored_vector(self, db: sqlite3.Cursor, digest: bytes) -> bytes | None:
        """A collection in memory keeps its vectors only in the index."""
        vector = tables.vector_with(db, digest)
        if vector is not None:
            return vector
        number = tables.any_number_with(db, digest)
        return None if number is None else self._replica.index.get(number).tobytes()

    def keep_vectors(self, vectors: Mapping[bytes, bytes]) -> None:
        """Hold vectors whose passages are yet to come, so that a failed add has not wasted them."""

        def keep(db: sqlite3.Cursor) -> None:
            model.claim(db, self.probe, self.folder)
            tables.keep_vectors(db, vectors)

        self._database.run(keep, write=True)

    def put(
        self, rows: Sequence[Row], vectors: Mapping[bytes, bytes], progress: bool | None = False
    ) -> list[str]:
        def change(db: sqlite3.Cursor) -> None:
            model.claim(db, self.probe, self.folder)
            tables.put(db, rows, vectors)

        if rows:
            self.write(change, progress)
        return [passages.decoded(row.id) for row in rows]

    def _matches(self, db: sqlite3.Cursor, condition: Condition) -> Matches:
        if schema.is_outdated(db):
            self._stand_in = self._stand_in or schema.StandIn()
            db = self._stand_in.caught_up_with(db)
        return self._matcher.matches(db, condition, self._state.last)

    def _numbers(self, db: sqlite3.Cursor, condition: Condition | None) -> list[int]:
        if condition is None:
            return sorted(tables.all_numbers(db))
        matches = self._matches(db, condition)
        numbers = set(matches.numbers.tolist())
        if matches.negated:
            numbers = tables.all_numbers(db) - numbers
        return sorted(numbers)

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
        wanted = checks.strings("ids", ids)

        def work(db: sqlite3.Cursor) -> list[Passage]:
            numbers = [tables.number_of(db, id) for id in wanted]
            return tables.passages_at(db, filter(None, numbers))

        return self.read(work)

    def _nearest(
        self,
        db: sqlite3.Cursor,
        vector: ArrayLike,
        k: int,
        where: Condition | None,
        exact: bool,
    ) -> tuple[list[Hit], NDArray[np.int64]]:
        """The hits, and the numbers of their passages."""
        # An emptied index keeps the dimension of another model, so a new one answers for it.
        index = self._replica.index if self.check_model(db) else Index(metric="cosine")
        allowed = self._matches(db, where).filter if where else None
        numbers, distances = index.search(
            vector, k, recall=None if exact else _RECALL, filter=allowed, exact=exact
        )
        if numbers.ndim != 1:
            raise ValueError(f"the query has shape {np.shape(vector)}; expected one vector")
        found = tables.passages_at(db, numbers.tolist())
        if len(found) != len(numbers):
            raise CorruptIndexError(f"the index in {self.folder} is not that of its {FILE_NAME}")
        hits = [
            Hit(*passage, score=passages.score(distance))
            for passage, distance in zip(found, distances.tolist(), strict=True)
        ]
        return hits, numbers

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
        if folders.resolved(path) == self.folder:
            return

        def contents(db: sqlite3.Cursor) -> tuple[list[Row], dict[bytes, bytes]]:
            numbers = self._numbers(db, None)
            rows = list(tables.rows_at(db, numbers))
            matrix = self._replica.index.get(np.array(numbers, np.int64))
            pairs = zip(rows, matrix, strict=True)
            return rows, {row.digest: vector.tobytes() for row, vector in pairs}

        def become(db: sqlite3.Cursor) -> None:
            model.claim(db, self.probe, target.folder)
            kept = {tables.number_of(db, row.id) for row in rows}
            tables.delete(db, sorted(tables.all_numbers(db) - kept))
            tables.put(db, rows, vectors)

        rows, vectors = self.read(contents)
        with closing(Collection(path)) as target:
            target.write(become)

    @classmethod
    def copy_of(cls, path: PathLike) -> "Collection":
        """A copy in memory of a folder that exists."""
        (folders.resolved(path) / FILE_NAME).stat()  # This raises if it is missing.
        source = cls(path)
        copy = cls(None)
        try:
            source.read(copy._database.overwrite_with)
        finally:
            source._database.close()
        copy._replica = source._replica
        copy._replica.folder = None
        copy.write(_no_change)
        return copy

    def _is_erasure_abandoned(self) -> bool:
        return self._database.run(erasure.is_due) and not self._database.is_open_elsewhere()

    def _erase(self) -> None:
        """Erase removed passages, unless that is left to another process that has the folder."""
        if not (self.folder and self._database.is_usable and self._database.is_writable):
            return
        is_own_task = self.folder in _to_erase
        _to_erase.pop(self.folder, None)
        if is_own_task or self._is_erasure_abandoned():
            erasure.erase(self._database, self._replica)

    def close(self, *, erase: bool = True) -> None:
        try:
            if erase:
                self._erase()
        finally:
            self._database.close()
            self._replica.index.close()


def _no_change(db: sqlite3.Cursor) -> None:
    """A write of nothing still does the upgrade or the snapshot that is due."""


# The folders that this process has yet to erase removed passages from.
_to_erase: dict[Path, weakref.ref[Collection]] = {}


def _erase_unclosed(folder: Path, collection: Collection | None) -> None:
    if collection is not None and collection._database.is_usable:
        collection._erase()  # It stays open for exit handlers that come later.
    elif (folder / FILE_NAME).exists():
        Collection(folder).close()


def _erase_at_exit() -> None:
    """Programs that use LangChain or LlamaIndex seldom close their stores."""
    with ExitStack() as stack:  # An error in one folder does not stop the others.
        for folder, reference in list(_to_erase.items()):
            stack.callback(_erase_unclosed, folder, reference())


_exit.handlers.append(_erase_at_exit)
