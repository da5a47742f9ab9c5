"""How far an index has read each topic. That is kept in the index, and so is saved with it."""

import json
from typing import Any, NamedTuple


class Bookmark(NamedTuple):
    topic_id: str
    offsets: dict[int, int]  # the next one to read, for each partition


def _topics_in(blob: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(blob or b'{"kafka": {}}')["kafka"])
    except (ValueError, TypeError, KeyError):
        raise ValueError("the index has another program's blob where its offsets belong") from None


def read(blob: bytes, topic: str) -> Bookmark | None:
    if (kept := _topics_in(blob).get(topic)) is None:
        return None
    return Bookmark(kept["id"], {int(key): offset for key, offset in kept["offsets"].items()})


def write(index: Any, topic: str, bookmark: Bookmark | None) -> None:
    """All that lies before the offsets must be in the index already."""

    def changed(blob: bytes) -> bytes:
        topics = _topics_in(blob)
        if bookmark is None:
            del topics[topic]
        else:
            topics[topic] = {"id": bookmark.topic_id, "offsets": bookmark.offsets}
        return json.dumps({"kafka": topics}).encode() if topics else b""

    index._change_blob(changed)
