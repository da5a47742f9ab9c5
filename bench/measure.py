"""Equal-recall timing: find each entrant's least effort for a point, then time all in turns."""

import itertools
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.datasets import REAL_SETS, Dataset, load
from bench.entrants import CPUS, Entrant, Search

POINTS = ((10, 0.95), (10, 0.99), (100, 0.99), (100, 0.999))
ROUNDS = 5
MAX_EFFORT = 8192
# An entrant that keeps this share of its misses when a large effort is doubled can get no further.
_STALL = 0.97
# The seconds in which one library's threads stop spinning, before the next one's start.
_SPIN_DOWN = 0.03


@dataclass
class Timing:
    effort: int
    recall: float
    rounds: list[float]  # mean microseconds for a query, in each round
    tails: list[float] = field(default_factory=list)  # the 99th percentile, in each round

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


def recall_of(data: Dataset, found: np.ndarray) -> float:
    """The share of distinct found rows that are as near as the true k-th, in float64."""
    found, k = np.sort(found.astype(np.int64), axis=1), found.shape[1]
    real = (found >= 0) & (found < len(data.vectors)) & (np.diff(found, axis=1, prepend=-1) > 0)
    true = (found[:, :, None] == data.truth[:, None, :k]).any(axis=2)
    for line in np.flatnonzero((real & ~true).any(axis=1)).tolist():  # the others may be ties
        others = real[line] & ~true[line]
        *distances, kth = data.distances(line, [*found[line, others], data.truth[line, k - 1]])
        true[line, others] = np.array(distances) <= kth + 1e-9 * abs(kth)
    return float((real & true).mean())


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
        last, short = enough, enough.effort
        enough = trial(min(2 * short, MAX_EFFORT))
        stalled = short > 8 * k and 1 - enough.recall > _STALL * (1 - last.recall)
        if enough.recall < target and (enough.effort == MAX_EFFORT or stalled):
            return None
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


def each_latency(search: Search, queries: Sequence[np.ndarray], pause: float = 0) -> np.ndarray:
    """The microseconds of each query, with a pause of some seconds before it."""
    latencies, clock = [], time.perf_counter
    for query in queries:
        if pause:
            time.sleep(pause)
        start = clock()
        search(query)
        latencies.append(clock() - start)
    return np.array(latencies) * 1e6


def time_in_turns(
    runners: Collection[tuple[Entrant, Timing | None]], k: int, queries: Sequence[np.ndarray]
) -> None:
    for _ in range(ROUNDS):
        for entrant, timing in runners:
            if timing:
                latencies = each_latency(entrant.searcher(k, timing.effort), queries)
                timing.rounds.append(latencies.mean())
                timing.tails.append(float(np.percentile(latencies, 99)))
                time.sleep(entrant.spin_seconds)


def efforts(data: Dataset, entrant: Entrant) -> list[tuple[int, float] | None]:
    """The least effort for each of `POINTS`, and its recall."""
    found = (least_effort(data, entrant, k, target, k) for k, target in POINTS)
    return [(timing.effort, timing.recall) if timing else None for timing in found]


def at_equal_recall(data: Dataset, entrants: list[Entrant]) -> dict[str, list[Timing | None]]:
    """Each entrant's timing at each of `POINTS`."""
    results = {}
    for entrant in entrants:
        entrant.efforts = entrant.efforts or efforts(data, entrant)
        results[entrant.name] = [least and Timing(*least, []) for least in entrant.efforts]
    queries = list(data.queries)
    for point, (k, _) in enumerate(POINTS):
        time_in_turns([(entrant, results[entrant.name][point]) for entrant in entrants], k, queries)
    return results


def in_batches(
    data: Dataset, entrants: list[Entrant], singly: dict[str, list[Timing | None]]
) -> dict[str, list[Timing | None]]:
    """The microseconds for each query of one batch, at the efforts found for single queries."""
    results: dict[str, list[Timing | None]] = {entrant.name: [] for entrant in entrants}
    for point, (k, _) in enumerate(POINTS):
        for entrant in entrants:
            results[entrant.name].append(None)
            if entrant.batcher and (one := singly[entrant.name][point]):
                recall = recall_of(data, entrant.batcher(k, one.effort)(data.queries))
                if 1 - recall <= 1.2 * (1 - one.recall) + 1e-4:  # else it is not the same search
                    results[entrant.name][point] = Timing(one.effort, recall, [])
        for _ in range(ROUNDS):
            for entrant in entrants:
                if entrant.batcher and (timing := results[entrant.name][point]):
                    whole = microseconds(entrant.batcher(k, timing.effort), [data.queries])
                    timing.rounds.append(whole / len(data.queries))
                    time.sleep(_SPIN_DOWN)
    return results


def curves(
    data: Dataset, entrant: Entrant, timings: list[Timing | None]
) -> dict[int, list[tuple[float, float]]]:
    """For each k, pairs of recall and microseconds: those of the points, and some beside them."""
    found: dict[int, list[tuple[float, float]]] = {}
    for k in dict(POINTS):
        reached = [
            timing for (at, _), timing in zip(POINTS, timings, strict=True) if at == k and timing
        ]
        found[k] = [(timing.recall, timing.median) for timing in reached]
        efforts = [timing.effort for timing in reached] or [4 * k]
        for effort in {(k + efforts[0]) // 2, 2 * efforts[-1] if k < 100 else k} - set(efforts):
            search = entrant.searcher(k, effort)
            recall = recall_of(data, search_all(data, search, k))
            found[k].append((recall, microseconds(search, list(data.queries))))
        found[k].sort()
    return found


def speed_up(
    timings: list[Timing | None], baseline: list[Timing | None], spread: bool = True
) -> str:
    """The geometric mean over the points that both reach, and its range over the rounds."""
    pairs = [(a, b) for a, b in zip(timings, baseline, strict=True) if a and b]
    if not pairs:
        return "none"

    def ratio(pick: Callable[[Timing], float]) -> float:
        return math.prod(pick(b) / pick(a) for a, b in pairs) ** (1 / len(pairs))

    rounds = [ratio(lambda timing, i=i: timing.rounds[i]) for i in range(ROUNDS)]  # type: ignore[misc]
    notes = [f"{min(rounds):.2f} to {max(rounds):.2f}"] * spread
    notes += [f"at {len(pairs)} points"] * (len(pairs) < len(POINTS))
    return f"{ratio(lambda timing: timing.median):.2f}" + f" ({', '.join(notes)})" * bool(notes)


POINT_NAMES = [f"k={k} at {target}" for k, target in POINTS]


def latencies(timings: list[Timing | None]) -> list[str]:
    return [f"{timing.median:.0f}" if timing else "not reached" for timing in timings]


def tail_ratio(timings: list[Timing | None]) -> str:
    """The 99th percentile over the mean, as the geometric mean over the points."""
    ratios = [statistics.median(timing.tails) / timing.median for timing in timings if timing]
    return f"{statistics.geometric_mean(ratios):.1f}" if ratios else ""


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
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


def processor() -> str:
    return _proc_field("/proc/cpuinfo", "(?:model name|CPU part)")


def machine() -> str:
    return f"{processor()}, {CPUS} CPUs"


def _proc_field(path: str, name: str) -> str:
    return str(re.findall(rf"^{name}\s*:\s*(.*)", Path(path).read_text(), re.MULTILINE)[0])
