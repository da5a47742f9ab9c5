"""Tells whether a gap in a partition's offsets may be a removal that compaction has dropped.

Kafka keeps a null value for at least `delete.retention.ms`. So no unread one is gone before that
long has passed since the reader was last caught up. Until then, a gap is only a message that a
later one replaces, or the mark of a transaction.
"""

import time

# A running reader learns only every few seconds that it is caught up.
_LEAST_SECONDS = 60


class Compaction:
    def __init__(self, tombstone_seconds: float, caught_up_at: float | None = None) -> None:
        """`caught_up_at` is None for a reader that is new to the topic."""
        self.tombstone_seconds = tombstone_seconds
        # This is a time and the partitions' ends then. A reader that reaches them has caught up.
        self._goal: tuple[float, dict[int, int]] | None = None
        if caught_up_at is None:
            self.caught_up(time.time())
        else:
            self.caught_up_at = caught_up_at
            self._safe_until = caught_up_at + tombstone_seconds

    def caught_up(self, at: float) -> None:
        self.caught_up_at = at
        self._safe_until = at + max(self.tombstone_seconds, _LEAST_SECONDS)

    def note_ends(self, asked_at: float, ends: dict[int, int]) -> None:
        """An earlier goal stands, or a reader that is always a little behind would reach none."""
        if self._goal is None:
            self._goal = asked_at, ends

    def note_offsets(self, offsets: dict[int, int]) -> None:
        if self._goal is None:
            return
        asked_at, ends = self._goal
        if all(offsets.get(partition, 0) >= end for partition, end in ends.items()):
            self.caught_up(asked_at)
            self._goal = None

    def may_have_dropped_removals(self) -> bool:
        return time.time() > self._safe_until
