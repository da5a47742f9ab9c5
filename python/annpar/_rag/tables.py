"""Reads and changes the passages within a transaction."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence

from annpar._rag import passages
from annpar._rag.passages import Passage, Row
from annpar._rag.replica import State

_ROW = "SELECT id, text, metadata, digest FROM passages"


def require_dim(db: sqlite3.Connection, dim: int) -> None:
    """The first vector sets the dimension."""
    if (stored := State.of(db).dim) is None:
        db.execute("UPDATE state SET dim = ?", (dim,))
    elif stored != dim:
        raise ValueError(f"an embedding has {dim} values; expected {stored}, as the earlier ones")


def keep_vectors(db: sqlite3.Connection, vectors: Mapping[bytes, bytes]) -> None:
    for size in set(map(len, vectors.values())):
        require_dim(db, size // 4)
    db.executemany(
        "INSERT OR IGNORE INTO vectors VALUES (?, ?)", (each for each in vectors.items())
    )


def all_numbers(db: sqlite3.Connection) -> set[int]:
    return {number for (number,) in db.execute("SELECT number FROM passages")}


def number_of(db: sqlite3.Connection, id: bytes) -> int | None:
    found = db.execute("SELECT number FROM passages WHERE id = ?", (id,)).fetchone()
    return found[0] if found else None


def row_at(db: sqlite3.Connection, number: int) -> Row | None:
    found = db.execute(f"{_ROW} WHERE number = ?", (number,)).fetchone()
    return Row(*found) if found else None


def passages_at(db: sqlite3.Connection, numbers: Iterable[int]) -> list[Passage]:
    return [passages.passage(*row[:3]) for number in numbers if (row := row_at(db, number))]


def delete(db: sqlite3.Connection, numbers: Iterable[int]) -> int:
    """Delete passages, with the vectors that no other has, and return how many there were."""
    serial = start = State.of(db).removed
    for number in numbers:
        if row := row_at(db, number):
            serial += 1
            db.execute("DELETE FROM passages WHERE number = ?", (number,))
            db.execute("INSERT INTO removals VALUES (?, ?)", (serial, number))
            db.executemany(
                "DELETE FROM fields WHERE key = ? AND kind = ? AND value = ? AND number = ?",
                ((*field, number) for field in passages.fields(row.metadata)),
            )
            db.execute(
                "DELETE FROM vectors WHERE digest = :digest "
                "AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = :digest)",
                {"digest": row.digest},
            )
    if serial > start:
        db.execute("UPDATE state SET removed = ?", (serial,))
    return serial - start


def put(db: sqlite3.Connection, rows: Sequence[Row], vectors: Mapping[bytes, bytes]) -> None:
    """Add or replace rows. One that is there as it is keeps its number, and costs no write."""
    fresh, replaced = [], []
    for row in rows:
        number = number_of(db, row.id)
        if number is None or row_at(db, number) != row:
            fresh.append(row)
            replaced += [number] if number else []
    if not fresh:
        return
    delete(db, replaced)
    keep_vectors(db, {row.digest: vectors[row.digest] for row in fresh})
    first = State.of(db).last + 1
    db.executemany(
        "INSERT INTO passages (number, id, text, metadata, digest) VALUES (?, ?, ?, ?, ?)",
        ((number, *row) for number, row in enumerate(fresh, first)),
    )
    db.executemany(
        "INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?)",
        (
            (*field, number)
            for number, row in enumerate(fresh, first)
            for field in passages.fields(row.metadata)
        ),
    )
    db.execute("UPDATE state SET last = last + ?", (len(fresh),))
