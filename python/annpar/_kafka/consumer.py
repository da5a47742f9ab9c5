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
from annpar._index.ingestor import ReplayingIngestor
from annpar._index.protocols import Resumable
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


class Consumer:
    """What `consume` returns. It runs until it is closed, or the interpreter exits.

    Once an error has stopped it, `lag`, `catch_up`, `join` and `close` raise that error.
    """

    def __init__(self, index: Resumable, topic: Topic, settings: Settings) -> None:
        self.index: Any = index
        self.topic = topic.name
        self._source = topic
        self._settings = settings
        self._process = os.getpid()
        self._feed = ReplayingIngestor(index, settings.threads)
        self._checkpoints = Checkpoints(self._save)

        self._changed = threading.Condition()  # It guards the fields below.
        self._applied = topic.position()  # All that lies before this is searchable.
        self._is_closing = False
        self._is_stopped = False
        self._failure: BaseException | None = None

        self._thread = threading.Thread(target=self._run, name="annpar.kafka", daemon=True)
        _running.add(self)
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
        seconds_left = deadline - time.monotonic()
        is_in_time = self._wait(lambda: self._is_stopped or not self._behind(ends), seconds_left)
        if not is_in_time:
            raise TimeoutError(f"the index is {self._behind(ends):,} messages behind")
        if self._behind(ends):
            self._require_running()

    def join(self) -> None:
        """Return once another thread has closed it."""
        self._wait(lambda: self._is_stopped, None)
        self._raise_failure()

    def close(self) -> None:
        """Stop reading, and write a last checkpoint. The index stays open."""
        self._is_closing = True
        can_wait = os.getpid() == self._process and threading.current_thread() is not self._thread
        if can_wait:
            self.join()

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "stopped" if self._is_stopped else "running"
        return f"<annpar.kafka.Consumer of {self.topic!r}, {state}, at {self.offsets()}>"

    def _require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise Error("a Consumer does not survive a fork; call consume in this process")

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure.with_traceback(None)

    def _require_running(self) -> None:
        self._require_own_process()
        self._raise_failure()
        if self._is_stopped:
            raise ValueError("the Consumer is closed")

    def _wait(self, until: Callable[[], bool], seconds: float | None) -> bool:
        self._require_own_process()
        if threading.current_thread() is self._thread:
            raise Error("a callback cannot wait for its own Consumer")
        if seconds is not None:
            seconds = min(seconds, threading.TIMEOUT_MAX)
        with self._changed:
            return self._changed.wait_for(until, seconds)

    def _ends(self, timeout: float) -> Bookmark:
        self._require_running()
        ends = self._source.bookmark(at_end=True, timeout=timeout)
        self._source.require_intact(self._applied, ends, timeout)
        return ends

    def _ends_by(self, deadline: float) -> Bookmark:
        """Ask for the ends until the deadline, which may be much later than one timeout."""
        while True:
            try:
                return self._ends(min(deadline - time.monotonic(), self._settings.timeout))
            except ConnectionError as error:
                if time.monotonic() >= deadline:
                    raise TimeoutError(str(error)) from error

    def _behind(self, ends: Bookmark) -> int:
        """How many offsets before `ends` are not yet searchable."""
        applied = self._applied
        offsets = applied.offsets if applied.topic_id == ends.topic_id else {}
        return sum(max(end - offsets.get(each, 0), 0) for each, end in ends.offsets.items())

    def _run(self) -> None:
        try:
            with ExitStack() as cleanup:  # These run from the last to the first.
                cleanup.callback(self._source.close)
                cleanup.callback(self._save)
                cleanup.callback(self._checkpoints.close)
                cleanup.callback(self._feed.close)
                self._read_all()
        except BaseException as error:
            self._failure = error
            log.error("the consumer of %r has stopped: %s", self.topic, error)
        with self._changed:
            _running.discard(self)
            self._is_stopped = True
            self._changed.notify_all()

    def _read_all(self) -> None:
        saved = self._applied
        due = time.monotonic() + self._settings.checkpoint_seconds
        while not self._is_closing:
            self._source.read(self._take)
            self._apply()
            if self._checkpoints.is_saving():  # The interval counts from the end of a save.
                due = time.monotonic() + self._settings.checkpoint_seconds
            elif time.monotonic() >= due and self._source.is_outdated(saved, self._applied):
                self._checkpoints.start()
                saved = self._applied
                due = time.monotonic() + self._settings.checkpoint_seconds

    def _apply(self) -> None:
        """The offsets follow the vectors, so whenever the index is saved, it misses nothing."""
        position = self._source.position()
        if position == self._applied:
            return
        self._feed.flush()
        bookmarks.write(self.index, self.topic, position)
        with self._changed:
            self._applied = position
            self._changed.notify_all()

    def _save(self) -> None:
        if self._settings.checkpoint is not None:
            self.index.save(self._settings.checkpoint)

    def _take(self, message: Any) -> None:
        key = message.key()
        value = message.value()
        try:
            self._put(key, value)
        except UnknownDimError:  # `on_error` would pass over every message of a good topic.
            raise
        except Exception as error:
            if self._feed.has_failed_with(error):
                raise
            self._apply()
            reason = str(error) or repr(error)
            bad = BadMessageError(
                self.topic, message.partition(), message.offset(), key, value, reason
            )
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


_running: set[Consumer] = set()


def require_unshared(index: Resumable, topic: str, checkpoint: str | None) -> None:
    """Refuse a second consumer of one topic for one index, and a checkpoint for two indexes."""
    for other in list(_running):
        if other.index is index:
            if other.topic == topic:
                raise ValueError(f"the index is being fed from {topic!r} already; close that first")
        elif checkpoint is not None and other._settings.checkpoint == checkpoint:
            raise ValueError(f"another index is being saved to {checkpoint!r}; close that first")


def _close_all() -> None:
    """Each saves on its own thread, so all are told before any is waited for."""
    consumers = list(_running)
    for consumer in consumers:
        consumer._is_closing = True
    with ExitStack() as closings:
        for consumer in consumers:
            closings.callback(consumer.close)


_exit.handlers.append(_close_all)
os.register_at_fork(after_in_child=_running.clear)
