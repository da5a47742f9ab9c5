"""The shards' actors: starting them, calling them, and bringing back those that die."""

import logging
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import ray

from annpar import _inputs
from annpar._errors import Error
from annpar._progress import Bar
from annpar._ray.shard import Batch, Shard
from annpar._ray.waiting import DEATHS, DiedError, results

# Ray never restarts an actor, since it would come back empty. It repeats a call that got no
# answer until the actor has given one or is known to be dead.
_FIXED_OPTIONS = {"max_restarts": 0, "max_task_retries": -1, "max_concurrency": 32}
# Recording each call for the dashboard would take a quarter of its time.
_DEFAULT_OPTIONS = {"scheduling_strategy": "SPREAD", "enable_task_events": False}
_ATTEMPTS = 3
_CLOSED = "the index is closed"
_RELOAD = "close this index, and open the last save with ShardedIndex.load"

_log = logging.getLogger("annpar.ray")

# An origin makes a shard's index, on its actor.
Origin = Callable[[], Any]
_Result = TypeVar("_Result")
_RemoteShard: Any = ray.remote(Shard)


@dataclass(frozen=True)
class Placement:
    """How the actors are started. Pickles name this module and these fields."""

    actor_options: dict[str, Any]
    start_timeout: float


def checked_placement(actor_options: Any, start_timeout: Any) -> Placement:
    if actor_options is not None and not isinstance(actor_options, Mapping):
        raise TypeError(f"actor_options is a {type(actor_options).__name__}; expected a dict")
    options = dict(actor_options or {})
    reserved = options.keys() & {*_FIXED_OPTIONS, "name", "lifetime"}
    if reserved:
        raise ValueError(f"actor_options has {min(reserved)!r}, which is the index's own to set")
    return Placement(options, _inputs.seconds("start_timeout", start_timeout))


class ShardLostError(Error):
    """A shard has died, and cannot be brought back as it was."""


class Actors:
    """Any thread may `ask`. Calls that change a shard need a `turn`.

    A write is numbered, and sent to its shards. If all apply it, it is acknowledged. If any
    fails, it is withdrawn from all of them before the next call goes ahead.
    """

    def __init__(self, origins: Sequence[Origin], placement: Placement, on_gpu: bool) -> None:
        self.placement = placement
        defaults = _DEFAULT_OPTIONS | ({"num_gpus": 1} if on_gpu else {})
        self._options: dict[str, Any] = defaults | placement.actor_options | _FIXED_OPTIONS

        self._writing = threading.RLock()  # A turn holds it, and it guards the next two fields.
        self._writes = 0  # This is the number of the last write.
        self._is_sending = False

        self._lock = threading.RLock()  # It guards the fields below.
        # A shard's origin becomes None once it is written to, since it could not be restored.
        self._origins: list[Origin | None] = list(origins)
        self._hosts: dict[int, str] = {}
        self._dead: set[int] = set()
        self._unacknowledged: dict[int, Any] = {}  # The last write went to these actors.
        self._restore_failed_at = -math.inf
        self._restore_failure = ""
        self._is_closing = False
        self._is_closed = False
        self._actors = tuple(self._started(dict(enumerate(origins))).values())
        self._session = _session()

    def _started(self, origins: Mapping[int, Origin]) -> dict[int, Any]:
        """Start an actor for each origin, or none if any fails."""
        deadline = time.monotonic() + self.placement.start_timeout
        actors = {shard: _RemoteShard.options(**self._options).remote() for shard in origins}

        def require_time_left() -> None:
            self._require_not_closing()
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"Ray has not started {len(actors)} shards within start_timeout, with "
                    f"{self._options}; the cluster has {ray.available_resources()} free"
                )

        try:
            hosts = {shard: actor.host.remote() for shard, actor in actors.items()}
            self._hosts |= results(hosts, on_poll=require_time_left)
            self._open_indexes(actors, origins)
        except BaseException as error:
            for actor in actors.values():
                ray.kill(actor)
            if isinstance(error, DEATHS):
                raise ShardLostError(f"a shard has died as it started: {error}") from error
            raise
        return actors

    def _open_indexes(self, actors: Mapping[int, Any], origins: Mapping[int, Origin]) -> None:
        shards_on = Counter(self._hosts.values())
        cpus = math.ceil(self._options.get("num_cpus") or 0)
        calls = {}
        for shard, origin in origins.items():
            sharers = shards_on[self._hosts[shard]]
            calls[shard] = actors[shard].open.remote(origin, sharers, cpus)
        results(calls, on_poll=self._require_not_closing)

    def _require_not_closing(self) -> None:
        if self._is_closing:
            raise ValueError(_CLOSED)

    @property
    def are_own(self) -> bool:
        """False after a fork, or after `ray.shutdown()`."""
        return self._session == _session()

    def usable(self, arrival: float | None = None) -> tuple[Any, ...]:
        """The actors, once all are alive and hold no write that has failed.

        `arrival` is when the caller began to wait for them, which by default is now.
        """
        if self._is_closed:
            raise ValueError(_CLOSED)
        if not self.are_own:
            raise Error("a ShardedIndex outlives neither ray.shutdown() nor a fork; load it again")
        has_failed_write = bool(self._unacknowledged) and not self._is_sending
        if self._dead or has_failed_write:
            if arrival is None:
                arrival = time.monotonic()
            with self._lock:
                self._require_not_closing()
                if not self._is_sending:
                    self._withdraw()
                if self._dead:
                    self._restore(arrival)
        return self._actors

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep other threads from writing, with all shards usable at the start."""
        self.usable()
        with self._writing:
            self._is_sending = False  # A second Ctrl-C may have cut the last write short.
            self.usable()
            yield

    def _restore(self, arrival: float) -> None:
        """Start the dead shards again from their origins, for a caller who came at `arrival`."""
        dead = sorted(self._dead)
        origins = {}
        for shard in dead:
            origin = self._origins[shard]
            if origin is None:
                raise ShardLostError(
                    f"shard {shard} has died, and had been written to since the last save: "
                    f"{_RELOAD}"
                )
            origins[shard] = origin

        # A caller who has waited for another thread's failed attempt does not repeat it.
        if self._restore_failed_at < arrival:
            try:
                fresh = self._started(origins)
            except (OSError, Error, MemoryError) as error:
                self._restore_failure = str(error)
                self._restore_failed_at = time.monotonic()
            else:
                self._actors = tuple(
                    fresh.get(shard, old) for shard, old in enumerate(self._actors)
                )
                self._dead.clear()
                _log.warning("shards %s had died, and are restored with nothing lost", dead)
                return
        raise ShardLostError(
            f"shard {dead[0]} has died, and was not restored ({self._restore_failure}): "
            f"try again, or {_RELOAD}"
        )

    def _withdraw(self) -> None:
        """Have the shards take back the last write, which has failed."""
        for shard, actor in list(self._unacknowledged.items()):
            try:
                with suppress(DiedError):
                    self._results({shard: actor}, {shard: actor.withdraw.remote(self._writes)})
            except Exception as error:
                raise ShardLostError(
                    f"shard {shard} cannot take back a failed write ({error}): "
                    f"try again, or {_RELOAD}"
                ) from error
            del self._unacknowledged[shard]

    def _results(
        self, actors: Any, references: Mapping[int, Any], on_poll: Callable[[], None] | None = None
    ) -> dict[int, Any]:
        def note_death(shard: int) -> None:
            with self._lock:
                if self._actors[shard] is actors[shard]:  # Otherwise it is restored already.
                    self._dead.add(shard)

        return results(references, note_death, on_poll)

    def _retrying(self, attempt: Callable[[tuple[Any, ...]], _Result]) -> _Result:
        """Make an attempt again if a shard dies during it and can be restored."""
        arrival = time.monotonic()
        for _ in range(_ATTEMPTS):
            try:
                return attempt(self.usable(arrival))
            except DiedError as error:
                last = error
        self.usable(arrival)
        raise ShardLostError(f"shard {last} keeps dying during this call") from last.__cause__

    def _acknowledge(self, actors: tuple[Any, ...], changed: Iterable[int]) -> None:
        """Let a change stand, unless a search has found one of its shards dead in the meantime."""
        with self._lock:
            shards = list(changed)
            for shard in shards:
                if shard in self._dead or self._actors[shard] is not actors[shard]:
                    raise DiedError(shard)
            for shard in shards:
                self._origins[shard] = None
            self._unacknowledged = {}

    def ask(
        self,
        method: str,
        arguments: Mapping[int, tuple[Any, ...]],
        changes: bool = False,
        returns: int = 1,
    ) -> dict[int, Any]:
        """Make a call that does no harm if it is repeated, with each shard's own arguments.

        `changes` says that the call changes the shards, and `returns` how many values it gives.
        """

        def attempt(actors: tuple[Any, ...]) -> dict[int, Any]:
            calls = {}
            for shard, own in arguments.items():
                call = getattr(actors[shard], method)
                if returns > 1:
                    call = call.options(num_returns=returns)
                calls[shard] = call.remote(*own)
            found = self._results(actors, calls)
            if changes:
                self._acknowledge(actors, arguments)
            return found

        return self._retrying(attempt)

    def ask_all(self, method: str, *arguments: Any, changes: bool = False) -> list[Any]:
        same = dict.fromkeys(range(len(self._actors)), arguments)
        return list(self.ask(method, same, changes).values())

    def write(self, batches: Mapping[int, Batch], bar: Bar | None = None) -> int:
        """Apply every batch or none, and return how many vectors have changed."""
        for _ in range(_ATTEMPTS):
            count = self._retrying(lambda actors: self._write(actors, batches, bar))
            if count is not None:
                return count
        raise Error(f"a signal handler has interrupted this write {_ATTEMPTS} times; it is undone")

    def _write(
        self, actors: tuple[Any, ...], batches: Mapping[int, Batch], bar: Bar | None
    ) -> int | None:
        """None means that a signal handler has taken a `turn`, which withdraws a running write."""
        number = self._writes + 1
        self._writes = number
        writers = {shard: actors[shard] for shard in batches}

        def show_progress() -> None:
            if bar is not None and bar.wanted:
                calls = {shard: actor.rows_done.remote(number) for shard, actor in writers.items()}
                bar.show(sum(self._results(actors, calls).values()))

        standing = writers.copy()  # `_withdraw` takes shards out of this.
        try:
            self._is_sending = True
            self._unacknowledged = standing
            calls = {shard: actors[shard].write.remote(number, batches[shard]) for shard in batches}
            counts = self._results(actors, calls, show_progress)
            self._acknowledge(actors, (shard for shard, count in counts.items() if count))
        except BaseException as error:
            self._is_sending = False
            for actor in list(self._unacknowledged.values()):
                actor.withdraw.remote(number)
            if isinstance(error, Exception):  # After Ctrl-C, the next call does the waiting.
                self.usable()
            raise
        self._is_sending = False
        was_withdrawn = len(standing) < len(writers)
        if was_withdrawn:
            return None
        for actor in writers.values():
            actor.settled.remote(number)
        return sum(counts.values())

    def set_origins(self, origins: Sequence[Origin | None]) -> None:
        with self._lock:
            self._origins = list(origins)

    def close(self) -> None:
        if not self.are_own:  # In a forked child, the locks may be held for ever.
            self._is_closed = True
            return
        self._is_closing = True
        with self._writing, self._lock:
            self._is_closed = True
            for actor in self._actors:
                ray.kill(actor)


def _session() -> tuple[int, str] | None:
    """Calling an actor of another session would start a new Ray, or hang."""
    if not ray.is_initialized():
        return None
    return os.getpid(), ray.get_runtime_context().get_worker_id()
