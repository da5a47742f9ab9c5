"""Feeds an index from a Kafka topic. It needs the extra `annpar[kafka]`."""

import os
import reprlib
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from annpar import _inputs
from annpar._index import files, protocols
from annpar._index.protocols import Resumable
from annpar._inputs import paths
from annpar._inputs.paths import PathLike
from annpar._kafka import bookmarks, messages
from annpar._kafka.bookmarks import Bookmark
from annpar._kafka.consumer import Consumer, Settings, require_unshared
from annpar._kafka.messages import BadMessageError
from annpar._kafka.topic import LostMessagesError, Topic

__all__ = ["BadMessageError", "Consumer", "LostMessagesError", "consume"]

_MOST_TIMEOUT = 3600
# Consumers start one at a time. Each process has its own lock, since a fork may inherit a held one.
_starting: dict[int, threading.Lock] = {}


def consume(
    index: Resumable,
    topic: str,
    config: str | Mapping[str, Any],
    *,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 60,
    decoder: Callable[[bytes], ArrayLike] | None = None,
    key_decoder: Callable[[bytes], int] | None = None,
    on_error: Callable[[BadMessageError], object] | None = None,
    start: str = "earliest",
    skip_lost: bool = False,
    threads: int | None = 1,
    timeout: float = 10,
) -> Consumer:
    """Apply a topic's messages to an index, on a thread, from where that index has got to.

    The key is the id, the value is the vector, and a null value removes. The offsets are
    part of the index, so any saved copy of it resumes with nothing lost.

    Args:
        index: An index of any kind.
        topic: Its name. All of its partitions are read.
        config: The brokers, as in "localhost:9092", or a dict of librdkafka's settings.
        checkpoint: Where to save the index: at the start, as it changes, and on closing.
        checkpoint_seconds: The time between two saves.
        decoder: Makes a vector of a value. By default that is a JSON array, or float32 if
            the index has its `dim`.
        key_decoder: Makes an id of a key. By default that is an integer as text.
        on_error: Is given each bad message, which is then passed over. Without it, or if it
            raises, the consumer stops in front of that message.
        start: "earliest" or "latest", for an index that has never read this topic.
        skip_lost: Go on with the messages that are left if the topic has lost some.
        threads: How many threads a write to the index may use.
        timeout: The seconds to wait when the brokers are asked for offsets.
    """
    protocols.require_resumable(index)
    if not isinstance(topic, str):
        raise TypeError(f"topic is {reprlib.repr(topic)}; expected the name of one topic")
    _inputs.choice("start", start, ("earliest", "latest"))
    settings = Settings(
        checkpoint=None if checkpoint is None else paths.absolute(checkpoint),
        checkpoint_seconds=_inputs.seconds("checkpoint_seconds", checkpoint_seconds),
        decoder=_inputs.optional_function("decoder", decoder),
        key_decoder=_inputs.optional_function("key_decoder", key_decoder) or messages.id_of,
        on_error=_inputs.optional_function("on_error", on_error),
        threads=_inputs.optional_count("threads", threads) or None,
        timeout=min(_inputs.seconds("timeout", timeout), _MOST_TIMEOUT),
    )
    source = Topic(topic, _client_config(config), _inputs.flag("skip_lost", skip_lost))

    starting = _starting.setdefault(os.getpid(), threading.Lock())
    with starting:
        require_unshared(index, topic, settings.checkpoint)
        _require_own(settings.checkpoint, index)
        kept = bookmarks.read(index._blob, topic)
        if kept is None:
            bookmark = source.begin(at_end=start == "latest", timeout=settings.timeout)
        else:
            caught_up_at = kept.caught_up_at or _saved_at(index)
            bookmark = source.resume(kept._replace(caught_up_at=caught_up_at), settings.timeout)
        _record_start(index, topic, kept, bookmark, settings.checkpoint)
        source.open(bookmark)
        return Consumer(index, source, settings)


def _record_start(
    index: Resumable, topic: str, kept: Bookmark | None, start: Bookmark, checkpoint: str | None
) -> None:
    """Put the bookmark in the index and its checkpoint. If the save fails, put `kept` back."""
    bookmarks.write(index, topic, start)
    if checkpoint is None:
        return
    if start == kept and os.path.exists(checkpoint):
        return
    try:
        index.save(checkpoint)
    except BaseException:
        bookmarks.write(index, topic, kept)
        raise


def _saved_at(index: Resumable) -> float:
    """The best guess at when an index was caught up, if an earlier version has saved it."""
    times = [os.path.getmtime(path) for path in index._paths if os.path.exists(path)]
    return min(times, default=time.time())


def _client_config(config: Any) -> Mapping[str, Any]:
    settings = {"bootstrap.servers": config} if isinstance(config, str) else config
    if not isinstance(settings, Mapping):
        raise TypeError(f"config is a {type(config).__name__}; expected 'host:port' or a dict")
    if not settings.get("bootstrap.servers"):
        raise ValueError("config names no broker; expected 'host:port' or 'bootstrap.servers'")
    return settings


def _require_own(checkpoint: str | None, index: Resumable) -> None:
    """A checkpoint may hold what no topic does, so another index does not overwrite it."""
    if checkpoint is None or os.path.realpath(checkpoint) in index._paths:
        return
    is_filled_file = os.path.isfile(checkpoint) and os.path.getsize(checkpoint) > 0
    if is_filled_file or files.is_sharded_index(checkpoint):
        raise ValueError(
            f"{checkpoint!r} exists, and this index was not loaded from it: "
            "load that one and pass it, or delete it to start again"
        )
