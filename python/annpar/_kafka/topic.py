"""Reads one topic in order, and stops where messages have been lost."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import KafkaError

from annpar._errors import Error
from annpar._kafka import truncation
from annpar._kafka.bookmarks import Anchor, Bookmark
from annpar._kafka.brokers import Brokers, log
from annpar._kafka.compaction import Compaction

_BATCH = 1024
_BATCH_SECONDS = 0.02
_REFRESH_SECONDS = 5


class LostMessagesError(Error):
    """The topic has lost messages that an index has yet to read, or a tail that it has read."""


class _Refresh(NamedTuple):
    """Questions to the brokers, whose answers the reader does not wait for."""

    asked_at: float
    described: "Future[Any]"
    ends: dict[int, "Future[Any]"]

    def is_done(self) -> bool:
        return self.described.done() and all(end.done() for end in self.ends.values())


class Topic:
    """Any thread may call `bookmark` and `require_intact`. One thread reads."""

    def __init__(self, name: str, config: Mapping[str, Any], skip_lost: bool) -> None:
        self.name = name
        self._skip_lost = skip_lost
        self._brokers = Brokers(name, config)
        self._compaction = Compaction(math.inf)
        # The partitions had these leader epochs when their logs were last checked.
        self._epochs: dict[int, int | None] = {}
        self._refresh: _Refresh | None = None
        self._refresh_due = time.monotonic() + _REFRESH_SECONDS

    def bookmark(self, at_end: bool, timeout: float) -> Bookmark:
        return self._brokers.bookmark(at_end, timeout)

    def begin(self, at_end: bool, timeout: float) -> Bookmark:
        """Return where an index that has never read this topic starts."""
        bookmark = self.bookmark(at_end, timeout)
        self._compaction = Compaction(self._brokers.tombstone_seconds(timeout))
        self._epochs = _epochs(bookmark)
        return bookmark

    def resume(self, kept: Bookmark, timeout: float) -> Bookmark:
        """Check a bookmark against the topic as it is now, and return where reading goes on."""
        asked_at = time.time()
        first = self.bookmark(at_end=False, timeout=timeout)
        last = self.bookmark(at_end=True, timeout=timeout)
        if kept.topic_id != first.topic_id:
            self._raise_or_skip(self._replaced())
            return self.begin(at_end=False, timeout=timeout)

        truncated = truncation.truncated(self._brokers, kept, first, timeout)
        self._epochs = _epochs(last)
        # A partition that has lost messages is read from its start.
        offsets = dict(first.offsets)
        anchors = dict(first.anchors)
        for partition, start in first.offsets.items():
            offset = kept.offsets.get(partition, 0)
            if partition in truncated or offset > last.offsets[partition]:
                self._raise_or_skip(self._truncated(partition, offset))
            elif offset < start:
                self._raise_or_skip(self._lost(partition, offset))
            else:
                offsets[partition] = offset
                new_anchor = Anchor(offset, self._epochs[partition])
                anchors[partition] = kept.anchors.get(partition, new_anchor)

        self._compaction = Compaction(self._brokers.tombstone_seconds(timeout), kept.caught_up_at)
        self._compaction.note_ends(asked_at, last.offsets)
        return kept._replace(offsets=offsets, anchors=anchors)

    def require_intact(self, read: Bookmark, ends: Bookmark, timeout: float) -> None:
        """Raise if a new leader has cut off messages that were read, which offsets cannot show."""
        epochs = _epochs(ends)
        if self._skip_lost or read.topic_id != ends.topic_id or epochs == self._epochs:
            return
        first = self.bookmark(at_end=False, timeout=timeout)
        for partition in truncation.truncated(self._brokers, read, first, timeout):
            self._raise_or_skip(self._truncated(partition, read.offsets[partition]))
        self._epochs = epochs

    def _replaced(self) -> str:
        return f"the index has read another topic named {self.name!r}, perhaps not to its end"

    def _lost(self, partition: int, offset: int) -> str:
        return f"partition {partition} of {self.name!r} has lost the messages from offset {offset}"

    def _truncated(self, partition: int, offset: int) -> str:
        return f"partition {partition} of {self.name!r} has lost its tail before offset {offset}"

    def _raise_or_skip(self, loss: str) -> None:
        if not self._skip_lost:
            raise LostMessagesError(f"{loss}: fill a new index, or pass skip_lost=True to go on")
        log.warning("%s: going on with the messages that are left", loss)

    def open(self, bookmark: Bookmark) -> None:
        self._id = bookmark.topic_id
        self._offsets: dict[int, int] = {}
        self._anchors = dict(bookmark.anchors)
        self._last_taken: dict[int, Any] = {}  # These messages are to become anchors.
        reset = "earliest" if self._skip_lost else "error"
        self._consumer = self._brokers.consumer({"auto.offset.reset": reset})
        self._assign(bookmark.offsets, self._epochs)

    def _assign(self, offsets: dict[int, int], epochs: dict[int, int | None]) -> None:
        self._offsets |= offsets
        places = [
            self._brokers.place(partition, offset, epochs.get(partition))
            for partition, offset in offsets.items()
        ]
        self._consumer.incremental_assign(places)

    def position(self) -> Bookmark:
        for partition, message in self._last_taken.items():
            self._anchors[partition] = truncation.anchor_after(message)
        self._last_taken.clear()
        self._compaction.note_offsets(self._offsets)
        caught_up_at = self._compaction.caught_up_at
        return Bookmark(self._id, dict(self._offsets), dict(self._anchors), caught_up_at)

    def is_outdated(self, saved: Bookmark, now: Bookmark) -> bool:
        """On a compacted topic, even a checkpoint that lacks no message grows too old to trust."""
        age = (now.caught_up_at or 0) - (saved.caught_up_at or 0)
        has_moved = saved.topic_id != now.topic_id or saved.offsets != now.offsets
        return has_moved or age > self._compaction.tombstone_seconds / 2

    def read(self, take: Callable[[Any], None]) -> None:
        """Give the next messages to `take`. Each counts as read once that has returned."""
        self._keep_informed()
        for message in self._consumer.consume(_BATCH, _BATCH_SECONDS):
            partition = message.partition()
            error = message.error()
            if error is None:
                offset = message.offset()
                self._pass_gap(partition, offset)
                take(message)
                self._offsets[partition] = offset + 1
                self._last_taken[partition] = message
            elif error.code() == KafkaError._PARTITION_EOF:
                # The end may lie past the last message, after the marks of transactions.
                self._pass_gap(partition, message.offset())
                self._offsets[partition] = message.offset()
            elif error.code() in truncation.OFFSET_IS_GONE:
                offset = self._offsets[partition]
                self._raise_or_skip(f"{self._lost(partition, offset)} ({error.str()})")
            else:
                self._brokers.require_transient(error)

    def _pass_gap(self, partition: int, next_offset: int) -> None:
        offset = self._offsets[partition]
        if next_offset > offset and self._compaction.may_have_dropped_removals():
            self._raise_or_skip(
                f"compaction may have dropped a removal from partition {partition} of "
                f"{self.name!r} at offset {offset}, since the index has been behind for longer "
                f"than delete.retention.ms ({self._compaction.tombstone_seconds:g} s)"
            )
            self._compaction.caught_up(time.time())  # The loss is then logged only once.

    def _keep_informed(self) -> None:
        """Every few seconds, learn which partitions there are, and where they end."""
        self._brokers.run_callbacks()
        refresh = self._refresh
        if refresh is None:
            if time.monotonic() >= self._refresh_due:
                self._refresh = _Refresh(
                    asked_at=time.time(),
                    described=self._brokers.describe(_REFRESH_SECONDS),
                    ends=self._brokers.list_offsets(
                        self._offsets, at_end=True, timeout=_REFRESH_SECONDS
                    ),
                )
        elif refresh.is_done():
            self._refresh = None
            self._refresh_due = time.monotonic() + _REFRESH_SECONDS
            self._learn_from(refresh)

    def _learn_from(self, refresh: _Refresh) -> None:
        described = self._answer_or_log(refresh.described)
        if described is None:
            return
        topic_id = str(described.topic_id)
        is_same_topic = topic_id == self._id
        self._follow(topic_id, (each.id for each in described.partitions))
        if not is_same_topic or refresh.ends.keys() != self._offsets.keys():
            return
        ends = {partition: self._answer_or_log(end) for partition, end in refresh.ends.items()}
        if None not in ends.values():
            offsets = {partition: end.offset for partition, end in ends.items()}
            self._compaction.note_ends(refresh.asked_at, offsets)

    def _answer_or_log(self, future: "Future[Any]") -> Any:
        try:
            return self._brokers.answer(future)
        except (ConnectionError, Error) as error:
            log.warning("%s", error)
            return None

    def _follow(self, topic_id: str, partitions: Iterable[int]) -> None:
        """Start to read any new partitions. If the topic was replaced, all of them are new."""
        if topic_id != self._id:
            self._raise_or_skip(self._replaced())
            self._consumer.incremental_unassign(self._consumer.assignment())
            self._id = topic_id
            self._offsets = {}
            self._anchors = {}
            self._last_taken = {}
            self._compaction = Compaction(self._compaction.tombstone_seconds)
        new = {partition: 0 for partition in partitions if partition not in self._offsets}
        if new:
            self._assign(new, epochs={})

    def close(self) -> None:
        self._consumer.close()


def _epochs(bookmark: Bookmark) -> dict[int, int | None]:
    return {partition: anchor.epoch for partition, anchor in bookmark.anchors.items()}
