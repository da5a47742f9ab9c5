"""Saves a consumer's index on a thread of its own, so that reading goes on meanwhile."""

import threading
from collections.abc import Callable


class Checkpoints:
    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._changed = threading.Condition()  # It guards the fields below.
        self._is_saving = False
        self._is_closed = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="annpar.checkpoints", daemon=True)
        self._thread.start()

    def is_saving(self) -> bool:
        """Whether a save is under way. If the last one has failed, this raises its error."""
        with self._changed:
            if self._failure is not None:
                raise self._failure
            return self._is_saving

    def start(self) -> None:
        with self._changed:
            self._is_saving = True
            self._changed.notify()

    def close(self) -> None:
        """Wait for a save that is under way."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while self._await_start():
            failure = None
            try:
                self._save()
            except BaseException as error:
                failure = error
            with self._changed:
                self._is_saving = False
                self._failure = failure

    def _await_start(self) -> bool:
        """Wait until a save is asked for, and return False if `close` comes instead."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_saving or self._is_closed)
            return not self._is_closed
