"""One topic of a cluster: its partitions, their offsets, and their messages in order."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from annpar._errors import Error
from annpar._kafka.bookmarks import Bookmark

log = logging.getLogger("annpar.kafka")

_BATCH = 1024
_BATCH_SECONDS = 0.02
_REFRESH_SECONDS = 5
_RETRY_SECONDS = 0.1
_LEAST_TIMEOUT = 1
# Any other error may mean that the client has passed over messages.
_PASSING = {
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._TIMED_OUT,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
}


class LostMessagesError(Error):
    """The messages that an index has yet to read are no longer in the topic."""


class Topic:
    """Any thread may ask for offsets. One thread reads."""

    def __init__(self, name: str, config: Mapping[str, Any], skip_lost: bool) -> None:
        self.name, self._skip_lost = name, skip_lost
        self._config = {"enable.metrics.push": False, **config}
        try:
            self._admin = AdminClient(self._config)
        except KafkaException as error:
            raise ValueError(f"config is refused: {error.args[0].str()}") from None
        self._refresh: Future[Any] | None = None
        self._refresh_due = time.monotonic() + _REFRESH_SECONDS

    def _describe(self, timeout: float) -> "Future[Any]":
        names = kafka.TopicCollection([self.name])
        described: Future[Any] = self._admin.describe_topics(names, request_timeout=timeout)[
            self.name
        ]
        return described

    def _answer(self, future: "Future[Any]") -> Any:
        try:
            return future.result()
        except KafkaException as error:
            [cause] = error.args
            if cause.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise Error(f"Kafka has no topic {self.name!r}") from None
            kind = ConnectionError if cause.code() in _PASSING or cause.retriable() else Error
            brokers = f"Kafka at {self._config['bootstrap.servers']}"
            raise kind(f"{brokers} gave no answer about {self.name!r}: {cause.str()}") from error

    def bookmark(self, at_end: bool, timeout: float) -> Bookmark:
        """Where the topic starts or ends just now. A partition may be between two leaders."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                return self._ask(at_end, max(deadline - time.monotonic(), _LEAST_TIMEOUT))
            except ConnectionError:
                if time.monotonic() + 2 * _RETRY_SECONDS > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _ask(self, at_end: bool, timeout: float) -> Bookmark:
        described = self._answer(self._describe(timeout))
        spec = OffsetSpec.latest() if at_end else OffsetSpec.earliest()
        answers = self._admin.list_offsets(
            {TopicPartition(self.name, each.id): spec for each in described.partitions},
            isolation_level=kafka.IsolationLevel.READ_COMMITTED,
            request_timeout=timeout,
        )
        offsets = {key.partition: self._answer(each).offset for key, each in answers.items()}
        return Bookmark(str(described.topic_id), dict(sorted(offsets.items())))

    def resumed(self, kept: Bookmark, timeout: float) -> Bookmark:
        """Check a bookmark against the topic as it is now."""
        first, last = self.bookmark(False, timeout), self.bookmark(True, timeout)
        if kept.topic_id != first.topic_id:
            self._raise_or_skip(self._replaced())
            return first
        offsets = {partition: kept.offsets.get(partition, 0) for partition in first.offsets}
        for partition, offset in offsets.items():
            if offset < first.offsets[partition] or offset > last.offsets[partition]:
                self._raise_or_skip(self._lost(partition, offset))
                offsets[partition] = first.offsets[partition]
        return Bookmark(kept.topic_id, offsets)

    def _replaced(self) -> str:
        return f"the index has read another topic named {self.name!r}, perhaps not to its end"

    def _lost(self, partition: int, offset: int) -> str:
        return f"partition {partition} of {self.name!r} has lost the messages from offset {offset}"

    def _raise_or_skip(self, loss: str) -> None:
        if not self._skip_lost:
            raise LostMessagesError(f"{loss}: fill a new index, or pass skip_lost=True to go on")
        log.warning("%s: going on from the oldest message", loss)

    def open(self, bookmark: Bookmark) -> None:
        self._id = bookmark.topic_id
        self.offsets: dict[int, int] = {}
        defaults = {"group.id": "annpar", "fetch.queue.backoff.ms": 20}
        fixed = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest" if self._skip_lost else "error",
        }
        self._consumer = kafka.Consumer(defaults | self._config | fixed)
        self._assign(bookmark.offsets)

    def _assign(self, offsets: dict[int, int]) -> None:
        self.offsets |= offsets
        self._consumer.incremental_assign(
            [TopicPartition(self.name, *place) for place in offsets.items()]
        )

    def position(self) -> Bookmark:
        return Bookmark(self._id, dict(self.offsets))

    def read(self, take: Callable[[Any], None]) -> None:
        """Give the next messages to `take`. Each counts as read once that has returned."""
        self._notice_new_partitions()
        for message in self._consumer.consume(_BATCH, _BATCH_SECONDS):
            partition, error = message.partition(), message.error()
            if error is None:
                take(message)
                self.offsets[partition] = message.offset() + 1
            elif error.code() == KafkaError._PARTITION_EOF:  # past the marks of transactions
                self.offsets[partition] = message.offset()
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._raise_or_skip(self._lost(partition, self.offsets[partition]))
            elif error.code() in _PASSING or error.retriable():
                log.warning("waiting for topic %r: %s", self.name, error.str())
            else:
                raise Error(f"topic {self.name!r} cannot be read: {error.str()}")

    def _notice_new_partitions(self) -> None:
        self._admin.poll(0)  # for the user's callbacks, such as the one that renews a token
        if self._refresh is None:
            if time.monotonic() >= self._refresh_due:
                self._refresh = self._describe(_REFRESH_SECONDS)
        elif self._refresh.done():
            answer, self._refresh = self._refresh, None
            self._refresh_due = time.monotonic() + _REFRESH_SECONDS
            try:
                described = self._answer(answer)
            except (ConnectionError, Error) as error:
                log.warning("%s", error)
            else:
                self._adopt(str(described.topic_id), (each.id for each in described.partitions))

    def _adopt(self, topic_id: str, partitions: Iterable[int]) -> None:
        if topic_id != self._id:
            self._raise_or_skip(self._replaced())
            self._consumer.incremental_unassign(self._consumer.assignment())
            self._id, self.offsets = topic_id, {}
        if new := {partition: 0 for partition in partitions if partition not in self.offsets}:
            self._assign(new)

    def close(self) -> None:
        self._consumer.close()
