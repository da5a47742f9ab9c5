"""Feeds an index from a Kafka topic. It needs the extra `annpar[kafka]`."""

import os
import reprlib
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from annpar import _inputs
from annpar._index import files as _files
from annpar._kafka import bookmarks, messages
from annpar._kafka.consumer import Consumer, Settings, running
from annpar._kafka.messages import BadMessageError
from annpar._kafka.topic import LostMessagesError, Topic

__all__ = ["BadMessageError", "Consumer", "LostMessagesError", "consume"]

_starting: dict[int, threading.Lock] = {}  # by process, since a fork may inherit a held lock


def consume(
    index: Any,
    topic: str,
    config: str | Mapping[str, Any],
    *,
    checkpoint: _files.PathLike | None = None,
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
    if not hasattr(type(index), "_blob"):
        raise TypeError(f"index is a {type(index).__name__}; expected an annpar index")
    if not isinstance(topic, str):
        raise TypeError(f"topic is {reprlib.repr(topic)}; expected the name of one topic")
    at_end = bool(_inputs.choice("start", start, ("earliest", "latest")))
    settings = Settings(
        None if checkpoint is None else os.path.abspath(os.fsdecode(checkpoint)),
        _inputs.seconds("checkpoint_seconds", checkpoint_seconds),
        _function("decoder", decoder),
        _function("key_decoder", key_decoder) or messages.id_of,
        _function("on_error", on_error),
        _inputs.optional_count("threads", threads) or None,
        min(_inputs.seconds("timeout", timeout), 3600),
    )
    source = Topic(topic, _client_config(config), _inputs.flag("skip_lost", skip_lost))
    with _starting.setdefault(os.getpid(), threading.Lock()):
        _require_unshared(index, topic, settings.checkpoint)
        _require_own(settings.checkpoint, index)
        kept = bookmarks.read(index._blob, topic)
        if kept is None:
            bookmark = source.begun(at_end, settings.timeout)
        else:
            caught_up_at = kept.caught_up_at or _saved_at(index)
            bookmark = source.resumed(kept._replace(caught_up_at=caught_up_at), settings.timeout)
        bookmarks.write(index, topic, bookmark)
        if settings.checkpoint and (bookmark != kept or not os.path.exists(settings.checkpoint)):
            try:
                index.save(settings.checkpoint)
            except BaseException:
                bookmarks.write(index, topic, kept)
                raise
        source.open(bookmark)
        return Consumer(index, source, settings)


def _saved_at(index: Any) -> float:
    """The best guess at when an index was caught up, if an earlier version has saved it."""
    times = [os.path.getmtime(path) for path in index._paths if os.path.exists(path)]
    return min(times, default=time.time())


def _function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise TypeError(f"{name} is {reprlib.repr(value)}; expected a function")
    return value


def _client_config(config: Any) -> Mapping[str, Any]:
    settings = {"bootstrap.servers": config} if isinstance(config, str) else config
    if not isinstance(settings, Mapping):
        raise TypeError(f"config is a {type(config).__name__}; expected 'host:port' or a dict")
    if not settings.get("bootstrap.servers"):
        raise ValueError("config names no broker; expected 'host:port' or 'bootstrap.servers'")
    return settings


def _require_unshared(index: Any, topic: str, checkpoint: str | None) -> None:
    for other in list(running):
        if other.index is index and other.topic == topic:
            raise ValueError(f"the index is being fed from {topic!r} already; close that first")
        if other.index is not index and checkpoint and other._settings.checkpoint == checkpoint:
            raise ValueError(f"another index is being saved to {checkpoint!r}; close that first")


def _require_own(checkpoint: str | None, index: Any) -> None:
    """A checkpoint may hold what no topic does, so another index does not overwrite it."""
    if checkpoint is None or os.path.realpath(checkpoint) in index._paths:
        return
    path = Path(checkpoint)
    if (path / _files.MANIFEST).exists() or (path.is_file() and path.stat().st_size):
        raise ValueError(
            f"{checkpoint!r} exists, and this index was not loaded from it: "
            "load that one and pass it, or delete it to start again"
        )
