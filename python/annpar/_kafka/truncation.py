"""Finds the partitions that have lost their tail, even if new messages have taken its offsets.

The brokers tell where each leader epoch has ended. A broker that is restored from a backup can
repeat an epoch, so the last message that was read is also compared with the one now in its place.
"""

import time
import zlib
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError

from annpar._kafka.bookmarks import Anchor, Bookmark
from annpar._kafka.brokers import LEAST_TIMEOUT, Brokers

# What a consumer reports when its offset is not, or no longer, in the log.
OFFSET_IS_GONE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)

_POLL_SECONDS = 0.1
# A message or two of each partition is all that is needed.
_SETTINGS = {
    "auto.offset.reset": "error",
    "fetch.wait.max.ms": 10,
    "max.partition.fetch.bytes": 16_384,
}


def anchor_after(message: Any) -> Anchor:
    return Anchor(message.offset() + 1, message.leader_epoch(), _checksum(message))


def _checksum(message: Any) -> int:
    """It leaves the value out, so that a file keeps no trace of a vector that is removed."""
    _, written_at = message.timestamp()
    header = f"{message.leader_epoch()} {written_at} ".encode()
    return zlib.crc32(header + (message.key() or b""))


def truncated(brokers: Brokers, kept: Bookmark, first: Bookmark, timeout: float) -> set[int]:
    """The partitions that no longer hold what was read up to `kept`. They start at `first`."""
    places = {}
    for partition, anchor in kept.anchors.items():
        start = first.offsets[partition]
        if anchor.offset >= max(start, 1):  # Otherwise nothing is left to compare.
            last_read = max(anchor.offset - 1, start)
            places[partition] = brokers.place(partition, last_read, anchor.epoch)
    if not places:
        return set()

    lost = set()
    deadline = time.monotonic() + max(timeout, LEAST_TIMEOUT)
    with closing(brokers.consumer(_SETTINGS)) as consumer:
        consumer.incremental_assign(list(places.values()))
        while places:
            if time.monotonic() > deadline:
                raise ConnectionError(f"Kafka gave no answer from {brokers.topic!r} {list(places)}")
            message = consumer.poll(_POLL_SECONDS)
            if message is None:
                continue
            partition = message.partition()
            is_intact = _is_intact(brokers, kept, message)
            if is_intact is None or partition not in places:
                continue
            place = places.pop(partition)
            consumer.incremental_unassign([place])
            if not is_intact:
                lost.add(partition)
    return lost


def _is_intact(brokers: Brokers, kept: Bookmark, message: Any) -> bool | None:
    """What a message shows of its partition, or None if it takes the next one to tell."""
    error = message.error()
    if error is not None:
        if error.code() == KafkaError._PARTITION_EOF:
            return True
        if error.code() in OFFSET_IS_GONE:
            return False
        brokers.require_transient(error)
        return None

    anchor = kept.anchors[message.partition()]
    if message.offset() < anchor.offset:
        is_same = anchor.checksum in (None, _checksum(message))
        return None if is_same else False
    # Between the anchor and the offset there were no messages, only the marks of transactions.
    return bool(message.offset() >= kept.offsets[message.partition()])
