"""Gathers single vectors into batches."""

import weakref

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import protocols
from annpar._index.protocols import Writable
from annpar._index.queue import Queue
from annpar._native.index import NO_ROW, check_vectors

_MOST_DELAY = 86_400


class Ingestor:
    """Feeds single vectors from any number of threads to an index, in batches.

    A save or pickle of the index has every change that was accepted before it.
    If the index refuses a batch, every later call raises that error, and all that was put
    stays queued: `flush` tries again, and `pending` returns it.

    Args:
        index: An index of any kind.
        delay: The most seconds that a change waits for others to make a batch.
        capacity: The most changes that may be queued. With that many, `put` waits.
        threads: How many threads the upsert of a batch may use. One leaves the others to searches.
    """

    def __init__(
        self,
        index: Writable,
        *,
        delay: float = 0.05,
        capacity: int = 16_384,
        threads: int | None = 1,
    ) -> None:
        threads = _inputs.optional_count("threads", threads) or None
        protocols.require_writable(index)
        seconds = _inputs.real_number("delay", delay)
        if not 0 <= seconds <= _MOST_DELAY:
            raise ValueError(f"delay is {delay}; expected 0 to {_MOST_DELAY} seconds")
        self._index = index
        stats = index.stats()
        self._metric = stats["metric"]
        self._dtype = protocols.dtype_in(stats)
        self._dim = index.dim
        capacity = _inputs.whole_number("capacity", capacity)
        self._queue = Queue(index, threads, seconds, capacity)

        # A forgotten Ingestor still sends its changes. At exit, the queue sees to that itself.
        finalizer = weakref.finalize(self, self._queue.abandon)
        finalizer.atexit = False

    def put(self, vector: ArrayLike, id: int, *, timeout: float | None = None) -> None:
        """Queue a copy of a vector, which adds or replaces. A bad one is refused here.

        If the queue stays full for `timeout` seconds, it raises `BusyError`.
        """
        values = _inputs.one_vector(vector)
        id = _inputs.one_id(id)
        size = len(values)
        check_vectors(self._metric, self._dtype, values, 1, size, NO_ROW)
        with self._queue.changed:
            dim = self._dim or self._index.dim or size
            if size != dim:
                raise ValueError(f"vector has {size} dimensions; expected {dim}")
            self._dim = dim
            self._queue.append(id, values, timeout)

    def remove(self, id: int, *, timeout: float | None = None) -> None:
        """Queue the removal of an id, in order with its puts."""
        self._queue.append(_inputs.one_id(id), None, timeout)

    def flush(self) -> None:
        """Return once all that was queued before is searchable."""
        self._queue.flush()

    def pending(self) -> list[tuple[int, NDArray[np.float32] | None]]:
        """The queued changes in order: each an id, and its vector or None for a removal."""
        with self._queue.changed:
            return [(change.id, change.vector) for change in self._queue.pending()]

    def close(self) -> None:
        """Take no more changes, and flush. If that fails, it may be called again."""
        self._queue.close()

    def __enter__(self) -> "Ingestor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class ReplayingIngestor(Ingestor):
    """An Ingestor for changes that can be read again, such as those in a Kafka topic.

    A save does not wait for its changes, and closing drops those that the index has refused.
    """

    def __init__(self, index: Writable, threads: int | None) -> None:
        super().__init__(index, threads=threads)
        self._queue.is_only_copy = False

    @property
    def dim(self) -> int | None:
        """The dimension that `put` expects, or None if it would take any."""
        return self._dim or self._index.dim

    def has_failed_with(self, error: BaseException) -> bool:
        """Whether an error of `put` is the index's, and no fault of that vector."""
        return error is self._queue.failure

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._queue.discard()
