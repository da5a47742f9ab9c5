"""This process's index of the database's vectors, and the snapshots that let it start quickly."""

import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path

import numpy as np

from annpar._errors import CorruptIndexError
from annpar._index.atomic import sync_folder
from annpar._index.graph import Index
from annpar._index.loading import load
from annpar._rag import tables
from annpar._rag.database import StaleReadError
from annpar._rag.tables import State

# A snapshot is due when it lacks this share of the passages, and at least this many changes.
_BACKLOG_SHARE = 1 / 16
_LEAST_BACKLOG = 1000


class Replica:
    """Its ids are the passages' numbers. Any step may be interrupted, and is then done again."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.index = Index(metric="cosine")
        self.lacks_snapshot = False
        self._epoch: int | None = None
        self._gone_epoch: int | None = None  # This epoch's snapshot has failed to load once.
        # The index has the passages up to this number, and the removals up to this serial.
        self._last = 0
        self._removed = 0

    def catch_up(self, db: sqlite3.Cursor) -> State:
        state = State.of(db)
        if state.epoch != self._epoch:
            self._start_from_snapshot(state)
        self._replay(db, state)
        return state

    def _file(self, epoch: int) -> Path:
        assert self.folder
        return self.folder / f"index-{epoch:016x}.annpar"

    def _start_from_snapshot(self, state: State) -> None:
        self._epoch = None
        self._last = 0
        self._removed = 0
        self.index = Index(metric="cosine")
        self.lacks_snapshot = False
        if state.saved:
            try:
                loaded = load(self._file(state.epoch))
                assert isinstance(loaded, Index)
                self.index = loaded
                self._last = state.saved
            except (FileNotFoundError, CorruptIndexError):
                if self._gone_epoch != state.epoch:
                    self._gone_epoch = state.epoch
                    raise StaleReadError from None  # Another process may have just replaced it.
                self.lacks_snapshot = True
        self._epoch = state.epoch

    def _replay(self, db: sqlite3.Cursor, state: State, progress: bool | None = False) -> None:
        if state.removed > self._removed:
            self.index.remove(tables.removed_after(db, self._removed))
            self._removed = state.removed
        if state.last > self._last:
            numbers, vectors = tables.vectors_after(db, self._last)
            if numbers:
                matrix = np.frombuffer(vectors, "<f4").reshape(len(numbers), -1)
                if self.index.dim != state.dim:  # Only an empty index can differ.
                    self.index = Index(state.dim, "cosine")
                self.index.upsert(matrix, numbers, progress=progress)
            self._last = state.last

    def follow_write(self, db: sqlite3.Cursor, progress: bool | None) -> None:
        """Take in this process's own write, once that is committed."""
        state = State.of(db)
        if state.epoch == self._epoch:
            self._replay(db, state, progress)
        if not self.folder:  # No other process needs the log, and the index has the vectors.
            db.execute("DELETE FROM removals")
            db.execute("DELETE FROM vectors")

    def save_if_due(self, db: sqlite3.Cursor, progress: bool | None) -> Path | None:
        """Other processes load the snapshot of a large write, and do not each repeat its work."""
        state = State.of(db)
        backlog = state.last - state.saved + state.removed
        is_due = backlog >= max(_LEAST_BACKLOG, _BACKLOG_SHARE * len(self.index))
        if not self.folder or not (is_due or self.lacks_snapshot):
            return None
        return self.save(db, progress)

    def delete_stale_snapshots(self, db: sqlite3.Cursor) -> None:
        """Delete all but the one in force, such as a kill leaves. No other process may write."""
        assert self.folder
        snapshots = self.folder.glob(f"index-{'?' * 16}.annpar")
        drafts = self.folder.glob(".annpar-*.tmp")
        current = self._file(State.of(db).epoch)
        stale = {*snapshots, *drafts} - {current}
        for file in stale:
            file.unlink(missing_ok=True)
        if stale:
            sync_folder(self.folder)

    def save(self, db: sqlite3.Cursor, progress: bool | None = False) -> Path:
        """Start a new epoch within a write, and return the file to delete after its commit."""
        state = State.of(db)
        outdated = self._file(state.epoch)
        with suppress(OSError):
            self.delete_stale_snapshots(db)
        # If the write is rolled back, this epoch is not the database's, and the index is dropped.
        epoch = secrets.randbits(63)
        self._epoch = epoch
        self._replay(db, state, progress)
        self.index.save(self._file(epoch))
        db.execute("UPDATE state SET epoch = ?, saved = last, removed = 0", (epoch,))
        db.execute("DELETE FROM removals")
        db.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)")
        self._removed = 0
        self.lacks_snapshot = False
        return outdated
