"""Searches texts by meaning, with the user's embedding model."""

import reprlib
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, overload

import numpy as np

from annpar import _inputs
from annpar._inputs.paths import PathLike
from annpar._progress import Bar
from annpar._rag import checks, folders, model, passages
from annpar._rag.collection import Collection
from annpar._rag.model import Embed, Probe
from annpar._rag.passages import Hit, Passage, Row
from annpar._rag.where import selection

Where = Mapping[str, Any]


class Retriever:
    """Texts with string ids and metadata. Threads may share it, and processes its folder.

    Args:
        embed: Maps a list of strings to an array with a row for each.
        path: A folder, which is made if need be. Each write is on the disk when it returns.
            None keeps everything in memory.
        embed_query: The same for the text of a search, if the model treats those differently.
        batch_size: The most texts in one call of `embed`.
    """

    def __init__(
        self,
        embed: Embed,
        path: PathLike | None = None,
        *,
        embed_query: Embed | None = None,
        batch_size: int = 256,
    ) -> None:
        self._embed = embed
        self._embed_query = embed if embed_query is None else embed_query
        for name, function in (("embed", self._embed), ("embed_query", self._embed_query)):
            if not callable(function):
                raise TypeError(f"{name} is {reprlib.repr(function)}; expected a function of texts")
        self._batch_size = _inputs.whole_number("batch_size", batch_size)
        if path is not None:
            folders.refuse_llama_index_folder(folders.resolved(path))
        self._collection = Collection(path)
        if path is not None:
            try:
                self._check_model()
                self._collection.prepare()
            except BaseException:
                self._collection.close(erase=False)
                raise

    def _check_model(self) -> None:
        collection = self._collection
        stored = collection.read(Probe.stored)
        collection.probe = Probe.of_model(self._embed, stored.text)
        collection.read(collection.check_model)
        if not collection.probe.is_zero:
            return
        # A zero vector tells no models apart, so a stored passage is embedded again instead.
        earlier = collection.read(Probe.of_a_passage)
        if earlier:
            own = Probe.of_model(self._embed, earlier.text)
            model.require_same(earlier, own, collection.folder)

    def add(
        self,
        texts: str | Iterable[str],
        metadatas: Where | Iterable[Where | None] | None = None,
        ids: str | Iterable[str | None] | None = None,
        *,
        progress: bool | None = None,
    ) -> list[str]:
        """Add all of the texts or none, and return their ids. An id that is there is replaced.

        A text that is stored already, under any id, is not embedded again.

        Args:
            texts: One string or many.
            metadatas: A dict for each, of values that JSON can hold.
            ids: A string for each. None makes up a new one.
            progress: Whether to show a bar. None shows one after a second, on a terminal
                or in a notebook.
        """
        rows = checks.rows(texts, metadatas, ids)
        progress = _inputs.optional_flag("progress", progress)
        vectors = self._vectors(rows, progress)
        # Indexing is quick beside embedding, so it gets a second bar only if it takes a while.
        indexing_progress = None if progress else progress
        return self._collection.put(rows, vectors, indexing_progress)

    def _vectors(self, rows: list[Row], progress: bool | None) -> dict[bytes, bytes]:
        """The rows' vectors by digest. Each text that is new is embedded once."""
        vectors = self._collection.known_vectors(row.digest for row in rows)
        first_positions: dict[bytes, int] = {}
        for position, row in enumerate(rows):
            if row.digest not in vectors:
                first_positions.setdefault(row.digest, position)
        positions = list(first_positions.values())

        with closing(Bar(len(positions), progress, "texts")) as bar:
            for start in range(0, len(positions), self._batch_size):
                batch = positions[start : start + self._batch_size]
                fresh = self._embedded(rows, batch)
                if len(positions) > self._batch_size:
                    self._collection.keep_vectors(fresh)
                vectors |= fresh
                bar.show(start + len(batch))
        return vectors

    def _embedded(self, rows: list[Row], positions: list[int]) -> dict[bytes, bytes]:
        texts = [passages.decoded(rows[position].text) for position in positions]
        digests = [rows[position].digest for position in positions]
        vectors = checks.unit_vectors(self._embed(texts), positions)
        return dict(zip(digests, vectors, strict=True))

    def remove(self, ids: str | Iterable[str] | None = None, *, where: Where | None = None) -> int:
        """Remove the passages that have one of the ids and meet `where`, and count them."""
        condition = selection(ids, where)
        if condition is None:
            raise ValueError("neither ids nor where was given; to remove everything, pass ids()")
        return self._collection.remove(condition)

    @overload
    def get(self, ids: str) -> Passage: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[str]) -> list[Passage]: ...
    def get(self, ids: str | Iterable[str]) -> Passage | list[Passage]:
        """The passage with an id, or a list for many. An unknown id is a KeyError."""
        ids = checks.from_arrow(ids)
        wanted = [passages.decoded(id) for id in checks.strings("ids", ids)]
        found = self._collection.get(wanted)
        if len(found) < len(wanted):
            known = {passage.id for passage in found}
            raise KeyError(next(id for id in wanted if id not in known))
        return found[0] if isinstance(ids, str) else found

    def ids(self, *, where: Where | None = None) -> list[str]:
        """The ids of all passages, or of those that meet `where`, from the oldest write on."""
        return self._collection.ids(selection(None, where))

    def search(
        self, text: str, k: int = 4, where: Where | None = None, *, exact: bool = False
    ) -> list[Hit]:
        """The k passages most like the text, best first, among those that meet `where`.

        `exact` scans them all, which gives the ground truth.
        """
        k = _inputs.whole_number("k", k)
        condition = selection(None, where)
        return self._collection.search(self._query_vector(text), k, condition, exact)

    def _query_vector(self, text: str) -> np.ndarray:
        text = checks.from_arrow(text)
        if not isinstance(text, str):
            raise TypeError(f"text is {reprlib.repr(text)}; expected a string")
        [vector] = checks.embeddings(self._embed_query([text]), 1)
        if not vector.any():
            raise ValueError(
                f"the embedding of {reprlib.repr(text)} is zero, so it has no direction"
            )
        return np.asarray(vector, np.float32)

    def close(self) -> None:
        """Erase removed passages from the folder, and free the memory and the files.

        Nothing is lost without it, and a normal exit erases them too.
        """
        self._collection.close()

    def __len__(self) -> int:
        return self._collection.size()

    def __contains__(self, id: object) -> bool:
        id = checks.from_arrow(id)
        return isinstance(id, str) and self._collection.has(id)

    def __enter__(self) -> "Retriever":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        place = repr(str(self._collection.folder)) if self._collection.folder else "memory"
        try:
            return f"<annpar.Retriever of {len(self):,} passages in {place}>"
        except ValueError:
            return "<annpar.Retriever, closed>"
