"""The connections to a cluster, and what its brokers say about one topic."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec

from annpar._errors import Error
from annpar._kafka.bookmarks import Anchor, Bookmark

log = logging.getLogger("annpar.kafka")

LEAST_TIMEOUT = 1
_RETRY_SECONDS = 0.1
_DEFAULT_TOMBSTONE_SECONDS = 86_400  # This is Kafka's default for delete.retention.ms.
# Any other error may mean that the client has passed over messages.
_TRANSIENT = {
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

_Result = TypeVar("_Result")


class Brokers:
    """Asks a cluster about one topic. Any thread may use it."""

    def __init__(self, topic: str, config: Mapping[str, Any]) -> None:
        self.topic = topic
        self._config = {"enable.metrics.push": False, **config}
        self._name = f"Kafka at {config['bootstrap.servers']}"
        self._connection = _Connection(config.get("error_cb"))
        try:
            self._admin = AdminClient(self._config | {"error_cb": self._connection.note})
        except KafkaException as error:
            raise ValueError(f"config is refused: {error.args[0].str()}") from None

    def consumer(self, settings: Mapping[str, Any]) -> Any:
        """A client that is given its partitions, and commits nothing."""
        defaults = {"group.id": "annpar", "fetch.queue.backoff.ms": 20}
        fixed = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
        }
        return kafka.Consumer({**defaults, **self._config, **fixed, **settings})

    def place(self, partition: int, offset: int, epoch: int | None) -> Any:
        """Given an epoch, a consumer checks that the log has not been cut before the offset."""
        known_epoch = -1 if epoch is None else epoch
        return TopicPartition(self.topic, partition, offset, leader_epoch=known_epoch)

    def require_transient(self, error: Any) -> None:
        """Raise an error that a consumer has met, unless it does no harm to go on."""
        # librdkafka looks for its group's coordinator even though it never joins the group.
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return
        if not _is_transient(error):
            raise Error(f"topic {self.topic!r} cannot be read: {error.str()}")
        log.warning("waiting for topic %r: %s", self.topic, error.str())

    def run_callbacks(self) -> None:
        self._admin.poll(0)

    def describe(self, timeout: float) -> "Future[Any]":
        names = kafka.TopicCollection([self.topic])
        answers: dict[str, Future[Any]] = self._admin.describe_topics(
            names, request_timeout=timeout
        )
        return answers[self.topic]

    def list_offsets(
        self, partitions: Iterable[int], at_end: bool, timeout: float
    ) -> dict[int, "Future[Any]"]:
        spec = OffsetSpec.latest() if at_end else OffsetSpec.earliest()
        answers = self._admin.list_offsets(
            {TopicPartition(self.topic, partition): spec for partition in partitions},
            isolation_level=kafka.IsolationLevel.READ_COMMITTED,
            request_timeout=timeout,
        )
        return {key.partition: answer for key, answer in answers.items()}

    def answer(self, future: "Future[Any]") -> Any:
        self._await(future)
        try:
            result = future.result()
        except KafkaException as error:
            raise self._explained(error.args[0]) from error
        self._connection.trouble = None
        return result

    def _await(self, future: "Future[Any]") -> None:
        """A refused login shows only in the error callback, and the request would time out."""
        # The refusal may be an old one, so the client has a moment to log in again.
        login_deadline = time.monotonic() + LEAST_TIMEOUT
        while True:
            wait([future], _RETRY_SECONDS)
            if future.done():
                return
            self.run_callbacks()
            if self._connection.is_refused and time.monotonic() > login_deadline:
                raise self._explained(self._connection.trouble)

    def _explained(self, cause: Any) -> Exception:
        if cause.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return Error(f"Kafka has no topic {self.topic!r}")
        trouble = self._connection.trouble
        if self._connection.is_refused:
            return Error(f"{self._name} has refused the login: {trouble.str()}")
        message = f"{self._name} gave no answer about {self.topic!r}: {cause.str()}"
        if not _is_transient(cause):
            return Error(message)
        return ConnectionError(message if trouble is None else f"{message} ({trouble.str()})")

    def bookmark(self, at_end: bool, timeout: float) -> Bookmark:
        """Where the topic starts or ends just now."""
        return _retrying(lambda left: self._bookmark(at_end, left), timeout)

    def _bookmark(self, at_end: bool, timeout: float) -> Bookmark:
        asked_at = time.time()
        described = self.answer(self.describe(timeout))
        partitions = sorted(each.id for each in described.partitions)
        answers = self.list_offsets(partitions, at_end, timeout)
        found = {partition: self.answer(answers[partition]) for partition in partitions}
        offsets = {partition: each.offset for partition, each in found.items()}
        anchors = {
            partition: Anchor(each.offset, each.leader_epoch) for partition, each in found.items()
        }
        return Bookmark(str(described.topic_id), offsets, anchors, asked_at)

    def tombstone_seconds(self, timeout: float) -> float:
        """How long compaction leaves a null value in the topic."""
        try:
            settings = _retrying(self._settings, timeout)
            if "compact" not in settings["cleanup.policy"].value:
                return math.inf
            return int(settings["delete.retention.ms"].value) / 1000
        except (Error, KeyError):  # The right to read a topic does not cover its settings.
            return _DEFAULT_TOMBSTONE_SECONDS

    def _settings(self, timeout: float) -> Any:
        resource = ConfigResource("topic", self.topic)
        answers = self._admin.describe_configs([resource], request_timeout=timeout)
        return self.answer(answers[resource])


class _Connection:
    """Why the client last failed to connect. It is apart from `Brokers` to make no cycle."""

    def __init__(self, users_callback: Callable[[Any], object] | None) -> None:
        self.trouble: Any = None
        self._users_callback = users_callback

    def note(self, error: Any) -> None:
        is_summary = error.code() == KafkaError._ALL_BROKERS_DOWN
        if not is_summary and not self.is_refused:
            self.trouble = error
        if self._users_callback is not None:
            self._users_callback(error)

    @property
    def is_refused(self) -> bool:
        """A connection that breaks during the login has the same code, with a "Local" cause."""
        error = self.trouble
        if error is None or error.code() != KafkaError._AUTHENTICATION:
            return False
        return "Local: " not in error.str()


def _is_transient(error: Any) -> bool:
    return error.code() in _TRANSIENT or bool(error.retriable())


def _retrying(ask: Callable[[float], _Result], timeout: float) -> _Result:
    """Ask until the time is up, since a partition may be between two leaders."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return ask(max(deadline - time.monotonic(), LEAST_TIMEOUT))
        except ConnectionError:
            if time.monotonic() + 2 * _RETRY_SECONDS > deadline:
                raise
            time.sleep(_RETRY_SECONDS)
