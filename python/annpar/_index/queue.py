"""The changes that an Ingestor has accepted, and their way into the index.

A signal handler may save an index while its thread holds the index's write lock, or a queue's
lock. So a save sends the changes itself, and whoever sends a batch takes the queue's lock only
after giving back the write lock.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from annpar import _exit, _inputs
from annpar._errors import BusyError, Error
from annpar._index.protocols import Writable

# A batch goes as soon as it has a multiple of this many changes.
_BATCH_UNIT = 128
_MAX_BATCH = 1024
_ADVICE = (
    "The Ingestor keeps its changes: put this right on the index itself, and then call flush()"
)


@dataclass(slots=True)
class Change:
    id: int
    vector: NDArray[np.float32] | None  # None removes the id.
    due: float  # After this time, it no longer waits for a fuller batch.
    is_sent: bool = False


class Queue:
    """The changes, and the thread that sends them. A change leaves only when the index has it."""

    def __init__(self, index: Writable, threads: int | None, delay: float, capacity: int) -> None:
        self.index = index
        self.is_only_copy = True  # It is False if the changes can be read again, as Kafka's can.
        self._threads = threads
        self._delay = delay
        self._capacity = capacity
        self._unit = min(_BATCH_UNIT, capacity)
        self._process = os.getpid()
        # Each `_send` that is under way notes its process here, under the index's write lock.
        self._senders: tuple[int, ...] = ()

        self._changed = threading.Condition()  # It guards the fields below.
        self._changes: deque[Change] = deque()
        self._awaited: Change | None = None  # Up to this one, no change waits for a fuller batch.
        self.failure: BaseException | None = None
        self._is_closed = False
        self._is_loss_reported = False  # The user knows that the closed queue was refused.

        threading.Thread(target=self._send_all, name="annpar.Ingestor", daemon=True).start()
        _unfinished.add(self)

    @property
    def _is_inherited(self) -> bool:
        return os.getpid() != self._process

    @property
    def changed(self) -> threading.Condition:
        if self._is_inherited:
            raise Error("an Ingestor does not survive a fork; make a new one in this process")
        return self._changed

    def append(self, id: int, vector: NDArray[np.float32] | None, timeout: float | None) -> None:
        seconds = _inputs.timeout(timeout)
        if seconds is not None:
            seconds = min(seconds, threading.TIMEOUT_MAX)
        with self.changed:
            self._changed.wait_for(self._can_answer_append, seconds)
            self._raise_failure()
            if self._is_closed:
                raise ValueError("the Ingestor is closed")
            if len(self._changes) >= self._capacity:
                raise BusyError(f"the Ingestor's queue is full, with {self._capacity:,} changes")
            self._changes.append(Change(id, vector, time.monotonic() + self._delay))
            # The sending thread waits for a first change, and then for a whole batch.
            if len(self._changes) in (1, self._unit):
                self._changed.notify_all()

    def _can_answer_append(self) -> bool:
        has_room = len(self._changes) < self._capacity
        return has_room or self._is_closed or self.failure is not None

    def pending(self) -> list[Change]:
        """It needs no lock, which a forked child could not take: a deque's `copy` is atomic."""
        return [change for change in self._changes.copy() if not change.is_sent]

    def flush(self) -> None:
        with self.changed:
            self.failure = None
            self._is_loss_reported = False
            last = self._hurry()
            if last is None:
                return
            self._changed.wait_for(lambda: last.is_sent or self.failure)
            if not last.is_sent:
                self._is_loss_reported = self._is_closed
                self._raise_failure()

    def close(self) -> None:
        with self.changed:
            self._is_closed = True
            self.flush()

    def discard(self) -> None:
        """Send nothing more, after a failure."""
        with self.changed:
            self._is_closed = True
            self._changes.clear()
            self._changed.notify_all()

    def abandon(self) -> None:
        """Send the rest without waiting: the garbage collector may be running inside a write."""
        if not self._is_inherited:
            with self._changed:
                self._is_closed = True
                self._hurry()

    def close_at_exit(self) -> str | None:
        """Close, and describe what was lost unless the user has been told."""
        if self._is_inherited or self._is_loss_reported:
            return None
        try:
            self.close()
        except Exception as error:
            return f"an Ingestor lost {len(self.pending()):,} changes at exit: {error!r}"
        return None

    def send_now(self) -> str | None:
        """Send all changes on this thread, and describe what was refused unless the user knows."""
        changes = self.pending()
        try:
            for start in range(0, len(changes), _MAX_BATCH):
                batch = changes[start : start + _MAX_BATCH]
                self._send(batch)
                if not self._is_inherited:
                    self._note_outcome(batch, None)
        except Exception as error:
            if self._is_loss_reported:
                return None
            self._is_loss_reported = self._is_closed
            count = sum(not change.is_sent for change in changes)
            return f"{count:,} changes that an Ingestor holds, which the index refuses: {error!r}"
        return None

    def _hurry(self) -> Change | None:
        """Have all that is queued sent without delay, and return the last of it."""
        self._awaited = self._changes[-1] if self._changes else None
        self._changed.notify_all()
        return self._awaited

    def _raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure.with_traceback(None)

    def _send_all(self) -> None:
        while True:
            batch = self._next_batch()
            if not batch:
                break
            failure = None
            try:
                self._send(batch)
            except BaseException as error:
                failure = error
                if isinstance(error, Error) and self.is_only_copy:
                    error.args = (f"{error}. {_ADVICE}",)
            self._note_outcome(batch, failure)
        _unfinished.discard(self)

    def _next_batch(self) -> list[Change]:
        """Wait for a batch. It is empty once all is sent and no more can come."""
        with self._changed:
            while self._changes or not self._is_closed:
                if self._changes and self._changes[0].is_sent:
                    self._drop_sent()
                    continue
                if self.failure is not None or not self._changes:
                    self._changed.wait()
                    continue
                size = len(self._changes)
                seconds_left = self._changes[0].due - time.monotonic()
                is_awaited = self._awaited is not None and not self._awaited.is_sent
                if seconds_left > 0 and not is_awaited:
                    size -= size % self._unit  # Only whole units go early.
                if size:
                    return list(islice(self._changes, min(size, _MAX_BATCH)))
                self._changed.wait(seconds_left)
        return []

    def _send(self, batch: list[Change]) -> None:
        """Write those changes that no other thread has written meanwhile."""
        process = os.getpid()
        with self.index._write_lock():
            senders = self._senders
            outer_sends = senders.count(process)  # A save on this thread has cut into these.
            if outer_sends > 1:  # A subclass that saves in its `upsert` would recurse for ever.
                return
            unsent = [change for change in batch if not change.is_sent]
            try:
                self._senders = (*senders, process)
                self._write(unsent)
            finally:
                self._senders = senders
            # An outer batch may yet land on top of these changes, which must then be sent again.
            if outer_sends == 0:
                for change in unsent:
                    change.is_sent = True

    def _write(self, batch: list[Change]) -> None:
        """Only the last change to an id counts, so a batch can be written twice."""
        last = {change.id: change.vector for change in batch}
        removed = [id for id, vector in last.items() if vector is None]
        put = {id: vector for id, vector in last.items() if vector is not None}
        if removed:
            self.index.remove(removed, threads=self._threads)
        if put:
            vectors = np.concatenate(list(put.values())).reshape(len(put), -1)
            ids = np.fromiter(put, np.int64)
            self.index.upsert(vectors, ids, threads=self._threads, progress=False)

    def _note_outcome(self, batch: list[Change], failure: BaseException | None) -> None:
        with self._changed:
            self.failure = None if batch[-1].is_sent else failure
            self._changed.notify_all()

    def _drop_sent(self) -> None:
        """Only the queue's own thread does this, where no signal handler can cut in."""
        while self._changes and self._changes[0].is_sent:
            self._changes.popleft()
        self._changed.notify_all()


# The queues whose threads still run.
_unfinished: set[Queue] = set()


def _send_accepted(index: object) -> str:
    """Bring an index up to date with its Ingestors, and describe what it has refused."""
    refusals = []
    for queue in _unfinished.copy():
        if queue.index is index and queue.is_only_copy:
            refusals.append(queue.send_now())
    return "; ".join(filter(None, refusals))


def before_pickling(index: object) -> None:
    refused = _send_accepted(index)
    if refused:
        raise Error(f"a copy of the index would lack {refused}")


@contextmanager
def saving(index: object) -> Iterator[None]:
    """Wrap a save. It goes ahead after a refusal, since that is the way out of a full pool."""
    refused = _send_accepted(index)
    yield
    if refused:
        raise Error(f"the index is saved, but without {refused}")


def _close_all() -> None:
    losses = []
    for queue in _unfinished.copy():
        losses.append(queue.close_at_exit())
    if any(losses):
        raise Error("; ".join(filter(None, losses)))


_exit.handlers.append(_close_all)
