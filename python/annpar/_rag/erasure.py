"""Erases what is left of removed passages from a folder's files.

A removal sets `unerased` in its own transaction, and only a finished erasure clears it. So the
work of a process that was killed falls to the next one that closes the folder.
"""

import sqlite3

from annpar._rag import schema
from annpar._rag.database import Database
from annpar._rag.replica import Replica


def is_due(db: sqlite3.Cursor) -> bool:
    if schema.is_outdated(db):  # The upgrade comes first.
        return False
    return bool(db.execute("SELECT unerased FROM state").fetchone()[0])


def erase(database: Database, replica: Replica) -> None:
    """Write the snapshot and the database anew. No other process writes in the meantime."""

    def replace_snapshot(db: sqlite3.Cursor) -> None:
        state = replica.catch_up(db)
        if state.saved:
            replica.save(db)

    def steps() -> None:
        if not database.run(is_due):  # Another process was first.
            return
        database.run(replace_snapshot, write=True)
        database.run(replica.delete_stale_snapshots)
        # SQLite's secure_delete misses the copies of rows that it leaves when it balances pages.
        database.vacuum()
        is_log_empty = database.truncate_log()
        if is_log_empty:
            database.run(lambda db: db.execute("UPDATE state SET unerased = 0"), write=True)

    database.exclusively(steps)
