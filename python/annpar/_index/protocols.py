"""What the Ingestor, Kafka and Ray need of an index.

The names with an underscore are hidden from users. They are the only private names of an index
that code outside this package may use.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._native.header import SearchOptions


class Writable(Protocol):
    """An index that an `Ingestor` can feed."""

    @property
    def dim(self) -> int | None: ...

    def stats(self) -> dict[str, Any]:
        """It has "metric", and "dtype" unless that is float32."""

    def upsert(self, vectors: Any, ids: Any, *, threads: int | None, progress: bool) -> object: ...

    def remove(self, ids: Any, *, threads: int | None) -> int: ...

    def _write_lock(self) -> AbstractContextManager[object]:
        """While it is held, no other thread writes or begins a save. It is reentrant."""


class Resumable(Writable, Protocol):
    """An index that saves a reader's position with its vectors, as Kafka's consumer needs."""

    @property
    def _blob(self) -> bytes:
        """A few bytes that are saved with the index."""

    def _change_blob(self, change: Callable[[bytes], bytes]) -> None:
        """Replace the blob with `change(blob)`, under the write lock."""

    @property
    def _paths(self) -> set[str]:
        """The real paths that the index was loaded from, or has been saved to."""

    def save(self, path: str) -> None: ...


class Shardable(Writable, Protocol):
    """An index that a Ray actor can hold as one shard of a larger one."""

    def add(self, vectors: Any, ids: Any, *, threads: int | None, progress: bool) -> object: ...

    def get(self, ids: ArrayLike) -> NDArray[Any]: ...

    def compact(self) -> None: ...

    def _contains(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether it has each of the ids."""

    def _search_with(
        self, options: SearchOptions, queries: ArrayLike, filter: Filter | Ids | None
    ) -> Neighbors:
        """`search`, with options that the public method does not take."""

    def _within_with(
        self, options: SearchOptions, queries: ArrayLike, radius: float, filter: Filter | Ids | None
    ) -> Neighbors | list[Neighbors]:
        """`within`, with options that the public method does not take."""


def require_writable(index: object) -> None:
    _require_member(index, "_write_lock")


def require_resumable(index: object) -> None:
    _require_member(index, "_change_blob")


def _require_member(index: object, member: str) -> None:
    # `isinstance` cannot tell, since ShardedIndex cannot be imported without Ray.
    if not hasattr(type(index), member):
        raise TypeError(f"index is a {type(index).__name__}; expected an annpar index")


def dtype_in(stats: dict[str, Any]) -> str:
    """How the index with these stats stores its vectors."""
    return str(stats.get("dtype", "float32"))
