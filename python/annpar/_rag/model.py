"""Keeps the vectors of two embedding models out of one folder."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from annpar._rag import checks, passages, tables

Embed = Callable[[list[str]], ArrayLike]

_PROBE_TEXT = "In 1912 the old ferry took music, medicine and a question of law across the river."
# Between unit vectors, this is a cosine of 0.99. Other hardware or half precision moves them less.
_SAME_MODEL_DISTANCE = 0.14


class Probe(NamedTuple):
    """A text, and the unit vector that a model gives it. Ready-made vectors have neither."""

    text: str | None = None
    vector: bytes | None = None

    @classmethod
    def stored(cls, db: sqlite3.Cursor) -> "Probe":
        return cls(*db.execute("SELECT probe_text, probe FROM state").fetchone())

    @classmethod
    def of_a_passage(cls, db: sqlite3.Cursor) -> "Probe | None":
        query = "SELECT text, vector FROM passages CROSS JOIN vectors USING (digest) LIMIT 1"
        found = db.execute(query).fetchone()
        if found is None:
            return None
        text, vector = found
        return cls(passages.decoded(text), vector)

    @classmethod
    def of_model(cls, embed: Embed, text: str | None) -> "Probe":
        text = _PROBE_TEXT if text is None else text
        [vector] = checks.embeddings(embed([text]), 1)
        if not np.isfinite(vector).all():
            raise ValueError(f"embed gave NaN or infinity for {text!r}")
        length = np.linalg.norm(vector) or 1
        return cls(text, (vector / length).astype("<f4").tobytes())

    @property
    def is_zero(self) -> bool:
        """Word counts give this if they know none of the words, so it tells no models apart."""
        return self.vector is not None and not np.frombuffer(self.vector, "<f4").any()


def _difference(earlier: Probe, own: Probe) -> str | None:
    """How the folder's model differs from the caller's, or None if they are the same."""
    if earlier == own:
        return None
    if earlier.vector is None:
        return "holds vectors of an unknown model, such as LlamaIndex stores"
    if own.vector is None:
        return "holds the passages of a Retriever, which were not added through LlamaIndex"
    theirs = np.frombuffer(earlier.vector, "<f4")
    ours = np.frombuffer(own.vector, "<f4")
    if len(theirs) != len(ours):
        given = f"{len(theirs)} values, and this one gives {len(ours)}"
    elif np.linalg.norm(theirs - ours) > _SAME_MODEL_DISTANCE:
        given = f"a vector with a cosine of {theirs @ ours:.3f} to this one's"
    else:
        return None
    return (
        f"was made with another embedding model: for the same text that gave {given}. "
        "Pass that model, or use a new folder"
    )


def require_same(earlier: Probe, own: Probe, folder: Path | None) -> None:
    difference = _difference(earlier, own)
    if difference:
        raise ValueError(f"{folder} {difference}")


def check(db: sqlite3.Cursor, own: Probe, folder: Path | None) -> bool:
    """Say whether the folder is this model's. If not, it must have no passages.

    Another process may fill an empty folder at any time, so each use of its vectors checks.
    """
    earlier = Probe.stored(db)
    if not _difference(earlier, own):
        return True
    if tables.has_passages(db):
        require_same(earlier, own, folder)
    return False


def claim(db: sqlite3.Cursor, own: Probe, folder: Path | None) -> None:
    """Make the folder this model's, before its vectors are written."""
    if check(db, own, folder):
        return
    db.execute("DELETE FROM vectors")  # A failed add may have left some.
    dim = len(own.vector) // 4 if own.vector else None
    db.execute("UPDATE state SET probe_text = ?, probe = ?, dim = ?", (*own, dim))
