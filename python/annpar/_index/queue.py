"""The changes that an Ingestor has accepted, and their way into the index.

A signal handler may save an index while its thread holds the index's write lock, or a queue's
lock. So a save sends the changes itself, and whoever sends a batch takes the queue's lock only
after giving back the write lock.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar import _exit, _inputs
from annpar._errors import BusyError, Error

# A batch goes as soon as it has a multiple of this many changes.
_BATCH_UNIT = 128
_MAX_BATCH = 1024
_ADVICE = (
    "The Ingestor keeps its changes: put this right on the index itself, and then call flush()"
)


@dataclass
class Target:
    """Where a queue's changes go."""

    index: Any
    threads: int | None
    write_lock: Callable[[], AbstractContextManager[object]]
    owner: object  # what a save of that index gives to `saving`


@dataclass(slots=True)
class Change:
    id: int
    vector: NDArray[np.float32] | None  # None removes
    due: float
    is_sent: bool = False


class Queue:
    """The changes, and the thread that sends them. A change leaves only when the index has it."""

    def __init__(self, target: Target, delay: float, capacity: int) -> None:
        self.target = target
        self.is_only_copy = True  # False if the changes can be read again, as Kafka's can
        self._delay = delay
        self._capacity = capacity
        self._unit = min(_BATCH_UNIT, capacity)
        self._process = os.getpid()
        self._senders: tuple[int, ...] = ()  # the process of each `_send` in the write lock
        self._changed = threading.Condition()  # guards the rest
        self._changes: deque[Change] = deque()
        self._awaited: Change | None = None  # up to this one, no change waits for a fuller batch
        self.failure: BaseException | None = None
        self._closed = self._reported = False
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
        if (seconds := _inputs.timeout(timeout)) is not None:
            timeout = min(seconds, threading.TIMEOUT_MAX)
        with self.changed:
            self._changed.wait_for(
                lambda: len(self._changes) < self._capacity or self._closed or self.failure, timeout
            )
            self._raise_failure()
            if self._closed:
                raise ValueError("the Ingestor is closed")
            if len(self._changes) >= self._capacity:
                raise BusyError(f"the Ingestor's queue is full, with {self._capacity:,} changes")
            self._changes.append(Change(id, vector, time.monotonic() + self._delay))
            if len(self._changes) in (1, self._unit):
                self._changed.notify_all()

    def pending(self) -> list[Change]:
        """It needs no lock, which a forked child could not take: a deque's `copy` is atomic."""
        return [change for change in self._changes.copy() if not change.is_sent]

    def flush(self) -> None:
        with self.changed:
            self.failure = None
            self._reported = False
            last = self._hurry()
            if last is None:
                return
            self._changed.wait_for(lambda: last.is_sent or self.failure)
            if not last.is_sent:
                self._reported = self._closed
                self._raise_failure()

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self.flush()

    def discard(self) -> None:
        """Send nothing more, after a failure."""
        with self.changed:
            self._closed = True
            self._changes.clear()
            self._changed.notify_all()

    def abandon(self) -> None:
        """Send the rest without waiting: the garbage collector may be running inside a write."""
        if not self._is_inherited:
            with self._changed:
                self._closed = True
                self._hurry()

    def close_at_exit(self) -> list[str]:
        """Close, and return what was lost unless the user has been told."""
        if not self._is_inherited and not self._reported:
            try:
                self.close()
            except Exception as error:
                return [f"an Ingestor lost {len(self.pending()):,} changes at exit: {error!r}"]
        return []

    def send_now(self) -> str | None:
        """Send all changes on this thread, and return what was refused unless the user knows."""
        changes = self.pending()
        try:
            for start in range(0, len(changes), _MAX_BATCH):
                batch = changes[start : start + _MAX_BATCH]
                self._send(batch)
                if not self._is_inherited:
                    self._settle(batch, None)
        except Exception as error:
            if self._reported:
                return None
            self._reported = self._closed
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
        while batch := self._next_batch():
            failure = None
            try:
                self._send(batch)
            except BaseException as error:
                failure = error
                if isinstance(error, Error) and self.is_only_copy:
                    error.args = (f"{error}. {_ADVICE}",)
            self._settle(batch, failure)
        _unfinished.discard(self)

    def _next_batch(self) -> list[Change]:
        """Wait for a batch. It is empty once all is sent and no more can come."""
        with self._changed:
            while self._changes or not self._closed:
                if self._changes and self._changes[0].is_sent:
                    self._drop_sent()
                    continue
                if self.failure is not None or not self._changes:
                    self._changed.wait()
                    continue
                size = len(self._changes)
                wait = self._changes[0].due - time.monotonic()
                is_awaited = self._awaited is not None and not self._awaited.is_sent
                if wait > 0 and not is_awaited:
                    size -= size % self._unit
                if size:
                    return list(islice(self._changes, min(size, _MAX_BATCH)))
                self._changed.wait(wait)
        return []

    def _send(self, batch: list[Change]) -> None:
        """Write those changes that no other thread has written meanwhile."""
        process = os.getpid()
        with self.target.write_lock():
            senders = self._senders
            depth = senders.count(process)
            if depth > 1:  # a subclass saves in its `upsert`, and would recurse for ever
                return
            unsent = [change for change in batch if not change.is_sent]
            try:
                self._senders = (*senders, process)
                _write(self.target, unsent)
            finally:
                self._senders = senders
            # An interrupted batch may yet land on top of these, so they have to be sent again.
            if depth == 0:
                for change in unsent:
                    change.is_sent = True

    def _settle(self, batch: list[Change], failure: BaseException | None) -> None:
        with self._changed:
            self.failure = None if batch[-1].is_sent else failure
            self._changed.notify_all()

    def _drop_sent(self) -> None:
        """Only the queue's own thread does this, where no signal handler can cut in."""
        while self._changes and self._changes[0].is_sent:
            self._changes.popleft()
        self._changed.notify_all()


def _write(target: Target, batch: list[Change]) -> None:
    """Only the last change to an id counts, so a batch can be written twice."""
    last = {change.id: change.vector for change in batch}
    removed = [id for id, vector in last.items() if vector is None]
    put = {id: vector for id, vector in last.items() if vector is not None}
    if removed:
        target.index.remove(removed, threads=target.threads)
    if put:
        vectors = np.concatenate(list(put.values())).reshape(len(put), -1)
        ids = np.fromiter(put, np.int64)
        target.index.upsert(vectors, ids, threads=target.threads, progress=False)


_unfinished: set[Queue] = set()


def _send_accepted(owner: object) -> str:
    """Bring an index up to date with its Ingestors, and return what it has refused."""
    queues = [each for each in _unfinished.copy() if each.target.owner is owner]
    refusals = [each.send_now() for each in queues if each.is_only_copy]
    return "; ".join(filter(None, refusals))


def before_pickling(owner: object) -> None:
    if refused := _send_accepted(owner):
        raise Error(f"a copy of the index would lack {refused}")


@contextmanager
def saving(owner: object) -> Iterator[None]:
    """A save goes ahead after a refusal, since that is the way out of a full pool."""
    refused = _send_accepted(owner)
    yield
    if refused:
        raise Error(f"the index is saved, but without {refused}")


def _close_all() -> None:
    if losses := [loss for queue in list(_unfinished) for loss in queue.close_at_exit()]:
        raise Error("; ".join(losses))


_exit.handlers.append(_close_all)
