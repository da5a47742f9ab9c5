"""Runs a long native call on a thread, so that the caller can show progress and take Ctrl-C."""

import _thread
import sys
import time
from collections.abc import Callable
from typing import Any

from annpar._ffi import ffi

_POLL_SECONDS = 0.02
_QUIET_SECONDS = 1.0


def run(
    work: Callable[[Any], object], *, short: bool, rows: int = 0, progress: bool | None = False
) -> Any:
    """Call `work` with an `annpar_progress`, through which it is cancelled on any exception.

    Work that is known to be `short` runs on the calling thread. The result is that
    `annpar_progress`, which says whether it has put off some upkeep that is not.
    """
    state = ffi.new("annpar_progress *")
    if short and not progress:
        state.brief = 1
        work(state)
        return state

    if sys.is_finalizing():  # a thread would start, and never run
        work(state)
        return state

    # Bare locks and threads, since an interrupt can strike inside those of `threading`.
    working, unfinished = _thread.allocate_lock(), _thread.allocate_lock()
    unfinished.acquire()
    failures: list[BaseException] = []

    def target() -> None:
        try:
            with working:
                if not state.cancel:
                    work(state)
        except BaseException as error:
            failures.append(error)
        finally:
            unfinished.release()

    bar = _Bar(rows, progress)
    try:
        try:
            _thread.start_new_thread(target, ())
        except RuntimeError:  # no thread starts while the interpreter exits, as in an atexit save
            target()
        while not unfinished.acquire(timeout=_POLL_SECONDS):
            bar.show(state.done)
        if not failures:
            bar.show(rows)
    finally:
        state.cancel = 1
        with working:
            bar.close()
    if failures:
        raise failures.pop()
    return state


class _Bar:
    """A tqdm bar that by default appears after a second, and only where a person sees it."""

    def __init__(self, total: int, progress: bool | None) -> None:
        self._total = total
        self._bar: Any = None
        self._wanted = _is_watched() if progress is None else progress
        self._due = time.monotonic() + (0 if progress else _QUIET_SECONDS)

    def show(self, done: int) -> None:
        done = min(done, self._total)  # upkeep may link more
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._wanted and time.monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, unit=" vectors", unit_scale=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
