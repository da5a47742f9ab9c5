"""Keeps an older save of an index from landing on top of a newer one."""

import itertools
import threading
from pathlib import Path


class SaveOrder:
    """Saves may overlap. Each draws a ticket with its snapshot, and passes it to `rename`."""

    def __init__(self) -> None:
        self._tickets = itertools.count()
        self._lock = threading.RLock()
        self._landed: dict[Path, int] = {}

    def ticket(self) -> int:
        return next(self._tickets)

    def rename(self, ticket: int, draft: Path, target: Path) -> None:
        """Leave the draft where it is if the target has a later snapshot, which holds as much."""
        with self._lock:
            if ticket > self._landed.get(target, -1):
                draft.replace(target)
                self._landed[target] = ticket
