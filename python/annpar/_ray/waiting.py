"""Waits for the results of Ray's tasks and actors."""

from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

# Ray raises these for a call whose actor has died.
DEATHS = (RayActorError, OutOfMemoryError)
_POLL_SECONDS = 0.1


class DiedError(Exception):
    """An actor has died during a call. The argument is its shard."""


def results(
    references: Mapping[int, Any],
    on_death: Callable[[int], None] | None = None,
    on_poll: Callable[[], None] | None = None,
) -> dict[int, Any]:
    """Wait in a way that Ctrl-C can end, and raise a remote error as if it were local.

    Args:
        references: For each key, a call's reference, or a list of them if it returns several.
        on_death: Is given the key of a call whose actor has died, before `DiedError` is raised.
            Without it, Ray's own error is raised.
        on_poll: Is called now and then while results are missing.
    """
    pending = {_last_of(own): key for key, own in references.items()}
    found = {}
    while pending:
        ready, _ = ray.wait(list(pending), num_returns=len(pending), timeout=_POLL_SECONDS)
        for reference in ready:
            key = pending.pop(reference)
            try:
                found[key] = ray.get(references[key])
            except RayTaskError as error:
                raise error.cause from None
            except DEATHS as error:
                if on_death is None:
                    raise
                on_death(key)
                raise DiedError(key) from error
        if pending and on_poll is not None:
            on_poll()
    return {key: found[key] for key in references}


def _last_of(references: Any) -> Any:
    return references[-1] if type(references) is list else references
