"""One SQLite database that threads, processes and forked children share."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from annpar._errors import CorruptIndexError, Error

FILE_NAME = "passages.sqlite"
_APPLICATION = int.from_bytes(b"annp", "big")
_FORMAT = 1
_WAIT_SECONDS = 0.002

# docs/file-format.md explains the tables.
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state (epoch, saved, last, removed, dim, probe_text, probe);
CREATE TABLE IF NOT EXISTS passages (number INTEGER PRIMARY KEY, id UNIQUE, digest, metadata, text);
CREATE INDEX IF NOT EXISTS passages_by_digest ON passages (digest);
CREATE TABLE IF NOT EXISTS vectors (digest UNIQUE, vector);
CREATE TABLE IF NOT EXISTS fields (
    key, kind, value, number, PRIMARY KEY (key, kind, value, number)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS removals (serial INTEGER PRIMARY KEY, number);
INSERT OR IGNORE INTO state (rowid, epoch, saved, last, removed)
    VALUES (1, random() & ~(1 << 63), 0, 0, 0);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_SETTINGS = """
PRAGMA trusted_schema = OFF;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -65536;
PRAGMA journal_size_limit = 16777216;
"""

_Result = TypeVar("_Result")


def _roll_back(db: sqlite3.Cursor) -> None:
    if db.connection.in_transaction:
        db.execute("ROLLBACK")


class Database:
    """The database in a folder, or with None in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder and folder / FILE_NAME
        self._lock = threading.RLock()  # guards the rest, and whatever `run`'s work touches
        # There is one cursor, since any other that an exception left half read would keep
        # the connection from seeing later writes.
        self._db: sqlite3.Cursor | None = None
        self._identity: os.stat_result | None = None
        self._is_frozen = self._is_running = self._is_closed = False
        with _all_lock:
            _all.add(self)

    @property
    def is_writable(self) -> bool:
        return self._file is None or os.access(self._file.parent, os.W_OK, effective_ids=True)

    def run(self, work: Callable[[sqlite3.Cursor], _Result], *, write: bool = False) -> _Result:
        """Do work in one transaction, once it is this thread's and this process's turn."""
        while True:
            with self._lock:
                try:
                    return self._transact(work, write)
                except sqlite3.OperationalError as error:
                    if str(error) not in ("database is locked", "locking protocol"):
                        raise OSError(f"{self._file}: {error}") from None
                except sqlite3.DataError as error:
                    raise ValueError(f"a passage cannot be stored: {error}") from None
                except sqlite3.DatabaseError as error:
                    raise CorruptIndexError(f"{self._file} is damaged: {error}") from None
            # SQLite's own waiting would hold up Ctrl-C, and this process's searches.
            time.sleep(_WAIT_SECONDS)

    def _transact(self, work: Callable[[sqlite3.Cursor], _Result], write: bool) -> _Result:
        if self._is_closed:
            raise ValueError("the retriever is closed")
        if self._is_running:
            raise Error("the retriever was called from a signal handler, during another call")
        if (
            self._file
            and self._identity
            and not os.path.samestat(self._file.stat(), self._identity)
        ):
            raise OSError(f"{self._file} has been replaced since it was opened; open it again")
        db = self._db or self._connect()
        try:
            self._is_running = True
            _roll_back(db)  # in case an interrupt kept the last call from it
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            result = work(db)
            db.execute("COMMIT")
            return result
        finally:
            self._is_running = False
            _roll_back(db)
            if self._is_frozen or self._is_closed:
                self._disconnect()

    def _connect(self) -> sqlite3.Cursor:
        name = ":memory:"
        if self._file:
            # SQLite cannot lock in a read-only folder unless a writer has the log open. It then
            # takes the file as unchanging, which holds for one call.
            self._is_frozen = not self.is_writable and not Path(f"{self._file}-wal").exists()
            name = self._file.as_uri() + "?immutable=1" * self._is_frozen
        db = sqlite3.connect(
            name, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        ).cursor()
        try:
            db.executescript(_SETTINGS)
            application, version, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchall()[0]
            if not tables:
                db.executescript(_SCHEMA)
            elif application != _APPLICATION:
                raise CorruptIndexError(f"{self._file} is another program's database")
            elif version > _FORMAT:
                raise CorruptIndexError(
                    f"{self._file} has format {version}, and needs a newer annpar"
                )
        except BaseException:
            db.connection.close()
            raise
        if self._file and not self._identity:
            self._identity = self._file.stat()
        self._db = db
        return db

    def overwrite_with(self, source: sqlite3.Cursor) -> None:
        """Become a copy of another database. No other thread may know this one yet."""
        source.connection.backup((self._db or self._connect()).connection)

    def _disconnect(self) -> None:
        # A signal handler can get here within a statement, and closing that would crash.
        if (db := self._db) and not self._is_running:
            self._db = None
            db.close()
            db.connection.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "passages cannot be pickled or copied: give them a path, and open that again"
        )

    __del__ = _disconnect


_all: weakref.WeakSet[Database] = weakref.WeakSet()
_all_lock = threading.RLock()  # guards `_all` and `_held`, and is held through a fork
_held: list[Database] = []


def _before_fork() -> None:
    """A child would believe that it held its parent's file locks, so no file stays open."""
    _all_lock.acquire()
    for database in list(_all):
        while database not in _held:
            with suppress(KeyboardInterrupt, SystemExit):  # the fork would go ahead regardless
                database._lock.acquire()
                _held.append(database)
        if database._file:
            database._disconnect()


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _all_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
