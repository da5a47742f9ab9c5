"""Shows how far a long call has come."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0


class Bar:
    """A tqdm bar that by default appears after a second, and only where a person sees it."""

    def __init__(self, total: int, progress: bool | None, unit: str) -> None:
        self._total = total
        self._unit = f" {unit}"
        self._bar: Any = None
        self.wanted = _is_watched() if progress is None else progress
        self._due = time.monotonic() + (0 if progress else _QUIET_SECONDS)

    def show(self, done: int) -> None:
        done = min(done, self._total)  # Upkeep may link more rows than were added.
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self.wanted and time.monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, unit=self._unit, unit_scale=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
