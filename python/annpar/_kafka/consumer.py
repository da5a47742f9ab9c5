"""The thread that moves messages into an index, and the handle on it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from annpar import _exit, _inputs
from annpar._errors import Error
from annpar._index.ingestor import Ingestor
from annpar._kafka import bookmarks, messages
from annpar._kafka.bookmarks import Bookmark
from annpar._kafka.brokers import log
from annpar._kafka.checkpoints import Checkpoints
from annpar._kafka.messages import BadMessageError, UnknownDimError
from annpar._kafka.topic import Topic


@dataclass
class Settings:
    checkpoint: str | None
    checkpoint_seconds: float
    decoder: Callable[[bytes], Any] | None
    key_decoder: Callable[[bytes], int]
    on_error: Callable[[BadMessageError], object] | None
    threads: int | None
    timeout: float


class _Feed(Ingestor):
    """What an index refuses is still in the topic, so it need not be kept."""

    def __init__(self, index: Any, threads: int | None) -> None:
        super().__init__(index, threads=threads)
        self._queue.is_only_copy = False

    @property
    def dim(self) -> int | None:
        return self._dim or self._queue.target.index.dim

    def has_failed_with(self, error: BaseException) -> bool:
        """Whether an error of `put` is the index's, and no fault of that vector."""
        return error is self._queue.failure

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._queue.discard()


class Consumer:
    """What `consume` returns. It runs until it is closed, or the interpreter exits.

    Once an error has stopped it, `lag`, `catch_up`, `join` and `close` raise that error.
    """

    def __init__(self, index: Any, topic: Topic, settings: Settings) -> None:
        self.index, self.topic = index, topic.name
        self._source, self._settings, self._process = topic, settings, os.getpid()
        self._feed = _Feed(index, settings.threads)
        self._checkpoints = Checkpoints(self._save)
        self._changed = threading.Condition()  # guards the rest
        self._applied = topic.position()
        self._closing = self._stopped = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="annpar.kafka", daemon=True)
        running.add(self)
        self._thread.start()

    def offsets(self) -> dict[int, int]:
        """For each partition, the first offset that is not yet searchable."""
        return dict(self._applied.offsets)

    def lag(self) -> int:
        """Ask the brokers how many offsets are not yet searchable, over all partitions."""
        return self._behind(self._ends(self._settings.timeout))

    def catch_up(self, timeout: float | None = None) -> None:
        """Return once all that the topic holds now is searchable, or raise `TimeoutError`."""
        seconds = _inputs.timeout(timeout)
        deadline = time.monotonic() + (threading.TIMEOUT_MAX if seconds is None else seconds)
        ends = self._ends_by(deadline)
        left = deadline - time.monotonic()
        if not self._wait(lambda: self._stopped or not self._behind(ends), left):
            raise TimeoutError(f"the index is {self._behind(ends):,} messages behind")
        if self._behind(ends):
            self._require_running()

    def join(self) -> None:
        """Return once another thread has closed it."""
        self._wait(lambda: self._stopped, None)
        if self._failure is not None:
            raise self._failure.with_traceback(None)

    def close(self) -> None:
        """Stop reading, and write a last checkpoint. The index stays open."""
        self._closing = True
        if os.getpid() == self._process and threading.current_thread() is not self._thread:
            self.join()

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "stopped" if self._stopped else "running"
        return f"<annpar.kafka.Consumer of {self.topic!r}, {state}, at {self.offsets()}>"

    def _require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise Error("a Consumer does not survive a fork; call consume in this process")

    def _require_running(self) -> None:
        self._require_own_process()
        if self._failure is not None:
            raise self._failure.with_traceback(None)
        if self._stopped:
            raise ValueError("the Consumer is closed")

    def _wait(self, until: Callable[[], bool], seconds: float | None) -> bool:
        self._require_own_process()
        if threading.current_thread() is self._thread:
            raise Error("a callback cannot wait for its own Consumer")
        with self._changed:
            return self._changed.wait_for(until, seconds and min(seconds, threading.TIMEOUT_MAX))

    def _ends(self, timeout: float) -> Bookmark:
        self._require_running()
        ends = self._source.bookmark(True, timeout)
        self._source.require_intact(self._applied, ends, timeout)
        return ends

    def _ends_by(self, deadline: float) -> Bookmark:
        while True:
            try:
                return self._ends(min(deadline - time.monotonic(), self._settings.timeout))
            except ConnectionError as error:
                if time.monotonic() >= deadline:
                    raise TimeoutError(str(error)) from error

    def _behind(self, ends: Bookmark) -> int:
        applied = self._applied
        offsets = applied.offsets if applied.topic_id == ends.topic_id else {}
        return sum(max(end - offsets.get(each, 0), 0) for each, end in ends.offsets.items())

    def _run(self) -> None:
        try:
            with ExitStack() as last:
                last.callback(self._source.close)
                last.callback(self._save)
                last.callback(self._checkpoints.close)
                last.callback(self._feed.close)
                self._read_all()
        except BaseException as error:
            self._failure = error
            log.error("the consumer of %r has stopped: %s", self.topic, error)
        with self._changed:
            running.discard(self)
            self._stopped = True
            self._changed.notify_all()

    def _read_all(self) -> None:
        saved = self._applied
        due = time.monotonic() + self._settings.checkpoint_seconds
        while not self._closing:
            self._source.read(self._take)
            self._apply()
            if self._checkpoints.is_saving():  # the interval counts from its end
                due = time.monotonic() + self._settings.checkpoint_seconds
            elif time.monotonic() >= due and self._source.is_outdated(saved, self._applied):
                self._checkpoints.start()
                saved = self._applied
                due = time.monotonic() + self._settings.checkpoint_seconds

    def _apply(self) -> None:
        """The offsets follow the vectors, so whenever the index is saved, it misses nothing."""
        if (position := self._source.position()) != self._applied:
            self._feed.flush()
            bookmarks.write(self.index, self.topic, position)
            with self._changed:
                self._applied = position
                self._changed.notify_all()

    def _save(self) -> None:
        if self._settings.checkpoint is not None:
            self.index.save(self._settings.checkpoint)

    def _take(self, message: Any) -> None:
        key, value = message.key(), message.value()
        try:
            self._put(key, value)
        except UnknownDimError:  # `on_error` would pass over every message of a good topic
            raise
        except Exception as error:
            if self._feed.has_failed_with(error):
                raise
            self._apply()
            place = self.topic, message.partition(), message.offset()
            bad = BadMessageError(*place, key, value, str(error) or repr(error))
            if self._settings.on_error is None:
                raise bad from error
            bad.__cause__ = error
            self._settings.on_error(bad)

    def _put(self, key: bytes | None, value: bytes | None) -> None:
        if key is None:
            raise ValueError("it has no key; expected an id")
        id = self._settings.key_decoder(key)
        if value is None:
            self._feed.remove(id)
        elif self._settings.decoder is not None:
            self._feed.put(self._settings.decoder(value), id)
        else:
            self._feed.put(messages.vector_of(value, self._feed.dim), id)


running: set[Consumer] = set()


def _close_all() -> None:
    """Each saves on its own thread, so all are told before any is waited for."""
    consumers = list(running)
    for consumer in consumers:
        consumer._closing = True
    with ExitStack() as closings:
        for consumer in consumers:
            closings.callback(consumer.close)


_exit.handlers.append(_close_all)
os.register_at_fork(after_in_child=running.clear)
