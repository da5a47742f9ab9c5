"""Runs a long native call on a thread, so that the caller can show progress and take Ctrl-C."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from annpar._native import threads as _threads
from annpar._native._ffi import ffi
from annpar._progress import Bar

_POLL_SECONDS = 0.02
_BEGINNING_POLL_SECONDS = 0.0002

# Where no Ctrl-C can come, this is told the rows done, and cancels the work by raising.
watcher: ContextVar[Callable[[int], None]] = ContextVar("watcher", default=lambda done: None)


def run(
    work: Callable[[Any], object],
    *,
    short: bool,
    rows: int = 0,
    progress: bool | None = False,
    once_begun: Callable[[], object] | None = None,
) -> Any:
    """Call `work` with an `annpar_progress`, through which it is cancelled on any exception.

    Work that is known to be `short` runs on the calling thread. The result is that
    `annpar_progress`, which says whether it has put off some upkeep that is not.
    `once_begun` is called on this thread as soon as other work has made any progress.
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
    working, unfinished = _threads.allocate_lock(), _threads.allocate_lock()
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

    bar = Bar(rows, progress, "vectors")
    try:
        try:
            _threads.start(target, ())
        except RuntimeError:  # no thread starts while the interpreter exits, as in an atexit save
            target()
        if once_begun is not None:
            while unfinished.locked() and not state.done:
                time.sleep(_BEGINNING_POLL_SECONDS)
            once_begun()
        while not _threads.acquire(unfinished, _POLL_SECONDS):
            bar.show(state.done)
            watcher.get()(state.done)
        if not failures:
            bar.show(rows)
    finally:
        state.cancel = 1
        with working:
            bar.close()
    if failures:
        raise failures.pop()
    return state
