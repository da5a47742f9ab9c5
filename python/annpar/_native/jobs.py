"""Runs a long native call on a thread, so that the caller can show progress and take Ctrl-C."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from annpar._native import threads
from annpar._native._ffi import ffi
from annpar._progress import Bar

_POLL_SECONDS = 0.02
_BEGINNING_POLL_SECONDS = 0.0002

# Code that no Ctrl-C can reach sets this. It is told the rows done, and cancels by raising.
watcher: ContextVar[Callable[[int], None]] = ContextVar("watcher", default=lambda done: None)


class Job(Protocol):
    """An `annpar_progress`, through which a native call and its caller talk."""

    done: int  # The call counts its rows here.
    cancel: int  # The caller sets this to stop the call.
    brief: int  # The caller sets this to have long upkeep put off.
    put_off: int  # The call sets this if it has put off some upkeep.
    alarm: int  # The call sets this if it has left an IVF index's pool nearly full.


Work = Callable[[Job], object]


def run(
    work: Work,
    *,
    short: bool,
    rows: int = 0,
    progress: bool | None = False,
    once_begun: Callable[[], object] | None = None,
) -> Job:
    """Call `work` with a new job, and return that job. Any exception in the caller cancels it.

    Args:
        short: The work is over in a moment, so it can run on the calling thread.
        rows: The total for the progress bar.
        progress: Whether to show that bar. None shows it where a person would see it.
        once_begun: Is called on this thread as soon as long work has made any progress.
    """
    job: Job = ffi.new("annpar_progress *")
    if short and not progress:
        job.brief = 1
        work(job)
    elif sys.is_finalizing():  # A thread would start, and never run.
        work(job)
    else:
        _run_on_thread(work, job, rows, progress, once_begun)
    return job


def _run_on_thread(
    work: Work,
    job: Job,
    rows: int,
    progress: bool | None,
    once_begun: Callable[[], object] | None,
) -> None:
    # These are bare locks, because an interrupt can strike inside the classes of `threading`.
    working = threads.allocate_lock()  # The thread holds it while it is in `work`.
    unfinished = threads.allocate_lock()  # It is held until the thread has ended.
    unfinished.acquire()
    failures: list[BaseException] = []

    def target() -> None:
        try:
            with working:
                if not job.cancel:
                    work(job)
        except BaseException as error:
            failures.append(error)
        finally:
            unfinished.release()

    bar = Bar(rows, progress, "vectors")
    try:
        try:
            threads.start(target, ())
        except RuntimeError:  # No thread starts while the interpreter exits, as in an atexit save.
            target()
        if once_begun is not None:
            while unfinished.locked() and not job.done:
                time.sleep(_BEGINNING_POLL_SECONDS)
            once_begun()
        while not threads.acquire(unfinished, _POLL_SECONDS):
            bar.show(job.done)
            watch = watcher.get()
            watch(job.done)
        if not failures:
            bar.show(rows)
    finally:
        # After an interrupt, wait until the work has stopped using the caller's arrays.
        job.cancel = 1
        with working:
            bar.close()
    if failures:
        raise failures.pop()
