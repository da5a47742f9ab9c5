"""How far an index has read each topic. That is kept in the index, and so is saved with it."""

import json
from typing import Any, NamedTuple

from annpar._index.protocols import Resumable


class Anchor(NamedTuple):
    """A place in a partition's log, by which to tell later whether that is still the same log."""

    offset: int  # It follows the last message that was read, or is where reading began.
    epoch: int | None  # This is the leader epoch there, unless the brokers have none.
    checksum: int | None = None  # It identifies that last message.


class Bookmark(NamedTuple):
    """A place in a topic. Its dicts are keyed by partition."""

    topic_id: str
    offsets: dict[int, int]  # These are the next ones to read.
    anchors: dict[int, Anchor]
    caught_up_at: float | None  # Every message written by this Unix time has been read.


def _topics_in(blob: bytes) -> dict[str, Any]:
    if not blob:
        return {}
    try:
        return dict(json.loads(blob)["kafka"])
    except (ValueError, TypeError, KeyError):
        raise ValueError("the index has another program's blob where its offsets belong") from None


def read(blob: bytes, topic: str) -> Bookmark | None:
    """Earlier versions saved only the id and the offsets."""
    kept = _topics_in(blob).get(topic)
    if kept is None:
        return None
    offsets = {int(key): offset for key, offset in kept["offsets"].items()}
    anchors = {int(key): Anchor(*anchor) for key, anchor in kept.get("anchors", {}).items()}
    return Bookmark(kept["id"], offsets, anchors, kept.get("caught_up_at"))


def write(index: Resumable, topic: str, bookmark: Bookmark | None) -> None:
    """All that lies before the offsets must be in the index already."""

    def changed(blob: bytes) -> bytes:
        topics = _topics_in(blob)
        if bookmark is None:
            del topics[topic]
        else:
            topics[topic] = {
                "id": bookmark.topic_id,
                "offsets": bookmark.offsets,
                "anchors": bookmark.anchors,
                "caught_up_at": bookmark.caught_up_at,
            }
        return json.dumps({"kafka": topics}).encode() if topics else b""

    index._change_blob(changed)
