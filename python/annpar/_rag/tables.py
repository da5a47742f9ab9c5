"""Reads and changes the passages within a transaction."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annpar._rag import passages
from annpar._rag.passages import Passage, Row


class State(NamedTuple):
    epoch: int  # It names the snapshot of the index.
    saved: int  # The snapshot has the passages up to this number. It is 0 if there is none.
    last: int  # No passage has ever had a higher number.
    removed: int  # This is the serial of the latest removal in this epoch.
    dim: int | None

    @classmethod
    def of(cls, db: sqlite3.Cursor) -> "State":
        return cls(*db.execute("SELECT epoch, saved, last, removed, dim FROM state").fetchone())


def require_dim(db: sqlite3.Cursor, dim: int) -> None:
    """The first vector sets the dimension, and so does the first after all have gone."""
    stored = State.of(db).dim
    if stored == dim:
        return
    in_use = "probe NOT NULL OR EXISTS (SELECT 1 FROM passages) OR EXISTS (SELECT 1 FROM vectors)"
    db.execute(f"UPDATE state SET dim = ? WHERE NOT ({in_use})", (dim,))
    if db.rowcount == 0:
        raise ValueError(f"an embedding has {dim} values; expected {stored}, as the earlier ones")


def keep_vectors(db: sqlite3.Cursor, vectors: Mapping[bytes, bytes]) -> None:
    dim = 0
    for digest, vector in vectors.items():
        if len(vector) != 4 * dim:  # Once the first is stored, no other size gets through.
            dim = len(vector) // 4
            require_dim(db, dim)
        db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (digest, vector))


def index_fields(db: sqlite3.Cursor, metadatas: Iterable[tuple[int, bytes]]) -> None:
    """Let conditions match each number's metadata."""
    entries = (
        (*field, number) for number, metadata in metadatas for field in passages.fields(metadata)
    )
    db.executemany("INSERT OR IGNORE INTO field_index VALUES (?, ?, ?, ?)", entries)


def has_passages(db: sqlite3.Cursor) -> bool:
    return db.execute("SELECT 1 FROM passages LIMIT 1").fetchone() is not None


def all_numbers(db: sqlite3.Cursor) -> set[int]:
    return {number for (number,) in db.execute("SELECT number FROM passages")}


def number_of(db: sqlite3.Cursor, id: bytes) -> int | None:
    found = db.execute("SELECT number FROM passages WHERE id = ?", (id,)).fetchone()
    return found[0] if found else None


def any_number_with(db: sqlite3.Cursor, digest: bytes) -> int | None:
    query = "SELECT number FROM passages WHERE digest = ? LIMIT 1"
    found = db.execute(query, (digest,)).fetchone()
    return found[0] if found else None


def vector_with(db: sqlite3.Cursor, digest: bytes) -> bytes | None:
    found = db.execute("SELECT vector FROM vectors WHERE digest = ?", (digest,)).fetchone()
    return found[0] if found else None


def vectors_after(db: sqlite3.Cursor, after: int) -> tuple[list[int], bytearray]:
    """The numbers above `after`, and the bytes of those passages' vectors, one after another."""
    query = "SELECT number, vector FROM passages CROSS JOIN vectors USING (digest) WHERE number > ?"
    numbers = []
    vectors = bytearray()
    for number, vector in db.execute(query, (after,)):
        numbers.append(number)
        vectors += vector
    return numbers, vectors


def removed_after(db: sqlite3.Cursor, serial: int) -> NDArray[np.int64]:
    """The numbers of the passages that later removals than `serial` have deleted."""
    found = db.execute("SELECT number FROM removals WHERE serial > ?", (serial,))
    return np.fromiter((number for (number,) in found), np.int64)


def numbers_in(
    db: sqlite3.Cursor, source: str, parameters: Iterable[tuple[object, ...]]
) -> NDArray[np.int64]:
    """One string of all numbers is read several times as fast as a row for each."""
    sql = f"SELECT group_concat(number) FROM {source}"
    lists = (db.execute(sql, each).fetchone()[0] for each in parameters)
    return np.fromstring(",".join(filter(None, lists)), np.int64, sep=",")


def strings_under(db: sqlite3.Cursor, key: bytes, after: int) -> Iterator[tuple[int, str]]:
    """Each string under a key, with its passage's number, for the numbers above `after`."""
    query = "SELECT number, value FROM field_index WHERE key = ? AND kind = ? AND number > ?"
    for number, value in db.execute(query, (key, passages.STRING, after)):
        yield number, passages.decoded(value)


def ids_at(db: sqlite3.Cursor, numbers: Iterable[int]) -> list[str]:
    query = "SELECT id FROM passages WHERE number = ?"
    return [passages.decoded(id) for number in numbers for (id,) in db.execute(query, (number,))]


def row_at(db: sqlite3.Cursor, number: int) -> Row | None:
    query = "SELECT id, text, metadata, digest FROM passages WHERE number = ?"
    found = db.execute(query, (number,)).fetchone()
    return Row(*found) if found else None


def rows_at(db: sqlite3.Cursor, numbers: Iterable[int]) -> Iterator[Row]:
    """The numbers of removed passages are passed over."""
    for number in numbers:
        row = row_at(db, number)
        if row is not None:
            yield row


def passages_at(db: sqlite3.Cursor, numbers: Iterable[int]) -> list[Passage]:
    return [passages.passage(row.id, row.text, row.metadata) for row in rows_at(db, numbers)]


def delete(db: sqlite3.Cursor, numbers: Iterable[int]) -> int:
    """Delete passages, with the vectors that no other has, and return how many there were."""
    last_serial = State.of(db).removed
    count = 0
    for number in numbers:
        row = row_at(db, number)
        if row is not None:
            count += 1
            _delete_row(db, number, row, last_serial + count)
    if count:
        db.execute("UPDATE state SET removed = ?, unerased = 1", (last_serial + count,))
    return count


def _delete_row(db: sqlite3.Cursor, number: int, row: Row, serial: int) -> None:
    db.execute("DELETE FROM passages WHERE number = ?", (number,))
    db.execute("INSERT INTO removals VALUES (?, ?)", (serial, number))
    db.executemany(
        "DELETE FROM field_index WHERE key = ? AND kind = ? AND value = ? AND number = ?",
        ((*field, number) for field in passages.fields(row.metadata)),
    )
    db.execute(
        "DELETE FROM vectors WHERE digest = :digest "
        "AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = :digest)",
        {"digest": row.digest},
    )


def put(db: sqlite3.Cursor, rows: Sequence[Row], vectors: Mapping[bytes, bytes]) -> None:
    """Add or replace rows. One that is there as it is keeps its number, and costs no write."""
    fresh = []
    replaced = []
    for row in rows:
        number = number_of(db, row.id)
        if number is None:
            fresh.append(row)
        elif row_at(db, number) != row:
            fresh.append(row)
            replaced.append(number)
    if not fresh:
        return
    delete(db, replaced)
    keep_vectors(db, {row.digest: vectors[row.digest] for row in fresh})
    first = State.of(db).last + 1
    db.executemany(
        "INSERT INTO passages (number, id, text, metadata, digest) VALUES (?, ?, ?, ?, ?)",
        ((number, *row) for number, row in enumerate(fresh, first)),
    )
    index_fields(db, enumerate((row.metadata for row in fresh), first))
    db.execute("UPDATE state SET last = last + ?", (len(fresh),))
