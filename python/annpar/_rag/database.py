"""One SQLite database that threads, processes and forked children share."""

import fcntl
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
from annpar._rag import schema

FILE_NAME = "passages.sqlite"
_OLDEST_SQLITE = (3, 16, 0)  # It is the first with pragmas as tables.
_WAIT_SECONDS = 0.002
_LOG_WAIT_SECONDS = 5  # Other processes' reads get this long to end.
_BUSY_MESSAGES = ("database is locked", "locking protocol")

_SETTINGS = """
PRAGMA trusted_schema = OFF;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -65536;
PRAGMA journal_size_limit = 16777216;
"""

_Result = TypeVar("_Result")


class StaleReadError(Exception):
    """Work raises this to be done again in a new transaction, which sees later writes."""


class _BusyError(Exception):
    """Another connection has the folder's write lock."""


def _require_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        oldest = ".".join(map(str, _OLDEST_SQLITE))
        raise Error(f"this Python has SQLite {found}; storing passages needs {oldest} or later")


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=True)


def _roll_back_if_open(db: sqlite3.Cursor) -> None:
    if db.connection.in_transaction:
        db.execute("ROLLBACK")


class Database:
    """The database in a folder, or with None in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._file = None if folder is None else folder / FILE_NAME
        self._lock = threading.RLock()  # It guards the fields below, and whatever work touches.
        # There is one cursor, since any other that an exception left half read would keep
        # the connection from seeing later writes.
        self._db: sqlite3.Cursor | None = None
        self._identity: os.stat_result | None = None  # It is the file's when it was first opened.
        self._is_frozen = False  # SQLite has been told that the file cannot change.
        self._is_running = False
        self._is_closed = False
        self._has_write_lock = False
        _require_sqlite()
        with _all_lock:
            _all.add(self)

    @property
    def is_writable(self) -> bool:
        if self._file is None:
            return True
        return _may_write(self._file.parent) and _may_write(self._file)

    @property
    def is_usable(self) -> bool:
        """Whether a call would get as far as SQLite."""
        with self._lock:
            try:
                self._require_usable()
            except (ValueError, Error, OSError):
                return False
            return True

    def run(self, work: Callable[[sqlite3.Cursor], _Result], *, write: bool = False) -> _Result:
        """Do work in one transaction, once it is this thread's and this process's turn."""

        def transact(db: sqlite3.Cursor) -> _Result:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            result = work(db)
            db.execute("COMMIT")
            return result

        in_turn = self.exclusively if write else self._in_turn
        return in_turn(lambda: self._with_cursor(transact))

    def exclusively(self, steps: Callable[[], _Result]) -> _Result:
        """Take steps, which may be several transactions, while no one else writes."""
        return self._in_turn(lambda: self._with_write_lock(steps))

    def vacuum(self) -> None:
        """Write every page anew, from the rows that are there."""
        self.exclusively(lambda: self._with_cursor(lambda db: db.execute("VACUUM")))

    def truncate_log(self) -> bool:
        """Move the write-ahead log into the file, and say whether readers let it be emptied."""

        def checkpoint(db: sqlite3.Cursor) -> bool:
            deadline = time.monotonic() + _LOG_WAIT_SECONDS
            while time.monotonic() < deadline:
                [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                if not is_busy:
                    return True
                time.sleep(_WAIT_SECONDS)
            return False

        return self.exclusively(lambda: self._with_cursor(checkpoint))

    def is_open_elsewhere(self) -> bool:
        """SQLite deletes the write-ahead log when the last connection closes."""
        with self._lock:
            self._disconnect()
            return self._has_log()

    def _has_log(self) -> bool:
        return Path(f"{self._file}-wal").exists()

    def _in_turn(self, attempt: Callable[[], _Result]) -> _Result:
        """Repeat an attempt until the database is free, and translate SQLite's errors."""
        while True:
            with self._lock:
                self._require_usable()
                try:
                    return attempt()
                except (_BusyError, StaleReadError):
                    pass
                except sqlite3.OperationalError as error:
                    if str(error) not in _BUSY_MESSAGES:
                        raise OSError(f"{self._file}: {error}") from None
                except sqlite3.DataError as error:
                    raise ValueError(f"a passage cannot be stored: {error}") from None
                except sqlite3.DatabaseError as error:
                    raise CorruptIndexError(f"{self._file} is damaged: {error}") from None
            # SQLite's own waiting would hold up Ctrl-C, and this process's searches.
            time.sleep(_WAIT_SECONDS)

    def _require_usable(self) -> None:
        if self._is_closed:
            raise ValueError("the retriever is closed")
        if self._is_running:
            raise Error("the retriever was called from a signal handler, during another call")
        if self._file is None or self._identity is None:
            return
        if not os.path.samestat(self._file.stat(), self._identity):
            raise OSError(f"{self._file} has been replaced since it was opened; open it again")

    def _with_write_lock(self, steps: Callable[[], _Result]) -> _Result:
        """Hold a lock on the folder over commits, and over the checkpoints that follow them.

        SQLite lets go of its own lock between the two. Before 3.51.3, a checkpoint that starts
        as another connection commits can lose that commit: https://sqlite.org/wal.html#walresetbug
        """
        if self._file is None or self._has_write_lock:
            return steps()
        folder = os.open(self._file.parent, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _BusyError from None
            try:
                self._has_write_lock = True
                return steps()
            finally:
                self._has_write_lock = False
                fcntl.flock(folder, fcntl.LOCK_UN)  # A child may have inherited the descriptor.
        finally:
            os.close(folder)

    def _with_cursor(self, work: Callable[[sqlite3.Cursor], _Result]) -> _Result:
        db = self._db or self._connect()
        try:
            self._is_running = True
            _roll_back_if_open(db)  # An interrupt may have kept the last call from doing so.
            return work(db)
        finally:
            self._is_running = False
            _roll_back_if_open(db)
            if self._is_frozen or self._is_closed:
                self._disconnect()

    def _connect(self) -> sqlite3.Cursor:
        name = ":memory:"
        if self._file:
            # SQLite cannot lock in a read-only folder unless a writer has the log open. It then
            # takes the file as unchanging, which holds for one call.
            self._is_frozen = not _may_write(self._file.parent) and not self._has_log()
            name = self._file.as_uri()
            if self._is_frozen:
                name += "?immutable=1"
        connection = sqlite3.connect(
            name, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )
        db = connection.cursor()
        try:
            db.executescript(_SETTINGS)
            self._create_or_check_tables(db)
        except BaseException:
            connection.close()
            raise
        if self._file and not self._identity:
            self._identity = self._file.stat()
        self._db = db
        return db

    def _create_or_check_tables(self, db: sqlite3.Cursor) -> None:
        [(application, version, table_count)] = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchall()
        if table_count == 0:
            self._with_write_lock(lambda: db.executescript(schema.CREATE))
        elif application != schema.APPLICATION:
            raise CorruptIndexError(f"{self._file} is another program's database")
        elif version > schema.FORMAT:
            raise CorruptIndexError(f"{self._file} has format {version}, and needs a newer annpar")

    def overwrite_with(self, source: sqlite3.Cursor) -> None:
        """Become a copy of another database. No other thread may know this one yet."""
        db = self._db or self._connect()
        source.connection.backup(db.connection)

    def _disconnect(self) -> None:
        # A signal handler can get here within a statement, and closing that would crash.
        db = self._db
        if db is not None and not self._is_running:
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
_all_lock = threading.RLock()  # It guards `_all` and `_held`, and is held through a fork.
_held: list[Database] = []


def _before_fork() -> None:
    """A child would believe that it held its parent's file locks, so no file stays open."""
    _all_lock.acquire()
    for database in list(_all):
        while database not in _held:
            with suppress(KeyboardInterrupt, SystemExit):  # The fork would go ahead regardless.
                database._lock.acquire()
                _held.append(database)
        if database._file:
            database._disconnect()


def _after_fork() -> None:
    while _held:
        database = _held.pop()
        database._lock.release()
    _all_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
