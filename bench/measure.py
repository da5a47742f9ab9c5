"""Equal-recall timing: find each entrant's least effort for a point, then time all in turns."""

import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.datasets import REAL_SETS, Dataset, load
from bench.entrants import CPUS, Entrant, Search

POINTS = ((10, 0.95), (10, 0.99), (100, 0.99), (100, 0.999))
ROUNDS = 5
MAX_EFFORT = 8192


@dataclass
class Timing:
    effort: int
    recall: float
    rounds: list[float]  # mean microseconds for a query, in each round

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


def recall_of(data: Dataset, found: np.ndarray) -> float:
    """The share of distinct found rows that are as near as the true k-th, in float64."""
    found = np.sort(found.astype(np.int64), axis=1)
    real = (found >= 0) & (np.diff(found, axis=1, prepend=-1) > 0)
    kth = data.distances(data.truth[:, found.shape[1] - 1, None])
    return float((real & (data.distances(found) <= kth + 1e-9 * abs(kth))).mean())


def search_all(data: Dataset, search: Search, k: int) -> np.ndarray:
    found = np.full((len(data.queries), k), -1)
    for line, query in zip(found, data.queries, strict=True):
        rows = np.ravel(search(query))
        line[: len(rows)] = rows
    return found


def least_effort(
    data: Dataset, entrant: Entrant, k: int, target: float, least: int
) -> Timing | None:
    """Bisect to within 2%. None if the target is out of the entrant's reach."""

    def trial(effort: int) -> Timing:
        return Timing(effort, recall_of(data, search_all(data, entrant.searcher(k, effort), k)), [])

    short, enough = least - 1, trial(least)
    while enough.recall < target:
        if enough.effort >= MAX_EFFORT:
            return None
        short, enough = enough.effort, trial(min(2 * enough.effort, MAX_EFFORT))
    while enough.effort - short > max(1, enough.effort // 50):
        middle = trial((short + enough.effort) // 2)
        if middle.recall >= target:
            enough = middle
        else:
            short = middle.effort
    return enough


def microseconds(search: Search, queries: Sequence[np.ndarray]) -> float:
    start = time.perf_counter()
    for query in queries:
        search(query)
    return (time.perf_counter() - start) / len(queries) * 1e6


def in_turns(searches: Sequence[Search], queries: np.ndarray) -> list[float]:
    """The median over the rounds of each search's microseconds for a query."""
    rows = list(queries)
    rounds = [[microseconds(search, rows) for search in searches] for _ in range(ROUNDS)]
    return list(np.median(rounds, axis=0))


def time_in_turns(
    runners: Collection[tuple[Entrant, Timing | None]], k: int, queries: Sequence[np.ndarray]
) -> None:
    for _ in range(ROUNDS):
        for entrant, timing in runners:
            if timing:
                timing.rounds.append(microseconds(entrant.searcher(k, timing.effort), queries))


def at_equal_recall(data: Dataset, entrants: list[Entrant]) -> dict[str, list[Timing | None]]:
    """Each entrant's timing at each of `POINTS`."""
    results: dict[str, list[Timing | None]] = {entrant.name: [] for entrant in entrants}
    for k, target in POINTS:
        runners = [(entrant, least_effort(data, entrant, k, target, k)) for entrant in entrants]
        time_in_turns(runners, k, list(data.queries))
        for entrant, timing in runners:
            results[entrant.name].append(timing)
    return results


def speed_up(timings: list[Timing | None], baseline: list[Timing | None]) -> str:
    """The geometric mean over the points that both reach, and its range over the rounds."""
    pairs = [(a, b) for a, b in zip(timings, baseline, strict=True) if a and b]
    if not pairs:
        return "none"

    def ratio(pick: Callable[[Timing], float]) -> float:
        return math.prod(pick(b) / pick(a) for a, b in pairs) ** (1 / len(pairs))

    rounds = [ratio(lambda timing, i=i: timing.rounds[i]) for i in range(ROUNDS)]  # type: ignore[misc]
    covered = "" if len(pairs) == len(POINTS) else f", at {len(pairs)} of the points"
    median = ratio(lambda timing: timing.median)
    return f"{median:.2f} ({min(rounds):.2f} to {max(rounds):.2f}{covered})"


POINT_NAMES = [f"k={k} at {target}" for k, target in POINTS]


def latencies(timings: list[Timing | None]) -> list[str]:
    return [f"{timing.median:.0f}" if timing else "not reached" for timing in timings]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()


def for_each_set(run: Callable[[Dataset], None], default: Sequence[str] = REAL_SETS) -> None:
    """Run a benchmark on the sets that the command line names."""
    print(machine(), end="\n\n")
    for name in sys.argv[1:] or default:
        run(load(name))


def megabytes(field: str = "VmRSS") -> float:
    """This process's resident memory, or with "VmHWM" its peak."""
    return int(_proc_field("/proc/self/status", field).split()[0]) * 1024 / 1e6


def machine() -> str:
    return f"{_proc_field('/proc/cpuinfo', '(?:model name|CPU part)')}, {CPUS} CPUs"


def _proc_field(path: str, name: str) -> str:
    return str(re.findall(rf"^{name}\s*:\s*(.*)", Path(path).read_text(), re.MULTILINE)[0])
