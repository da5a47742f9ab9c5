"""What annpar does as the interpreter exits."""

import atexit
from collections.abc import Callable
from contextlib import ExitStack

handlers: list[Callable[[], None]] = []  # The last one runs first.


@atexit.register
def _run_all() -> None:
    """It is registered on import, so it runs after handlers that might still write."""
    with ExitStack() as stack:
        for handler in handlers:
            stack.callback(handler)


def run_before_those_so_far() -> None:
    """Have annpar's handlers run before all that `atexit` has been given so far."""
    atexit.unregister(_run_all)
    atexit.register(_run_all)
