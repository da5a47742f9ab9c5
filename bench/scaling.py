"""Latency of one query by the number of threads on it, back to back and with pauses."""

import statistics
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import annpar
from bench import datasets, entrants, measure

K = 100
WALK_MICROSECONDS = (200, 600, 2000, 5000)
PAUSE_SECONDS = 0.01
TURN_MICROSECONDS = 60_000  # of work on one thread, back to back
PAUSED_DIVISOR = 100
WARM_UP_QUERIES = 2
RECALL_QUERIES = 200
THREADS = sorted({min(2**power, entrants.CPUS) for power in range(6)})


@dataclass
class Case:
    kind: str
    index: annpar.Index | annpar.IVFIndex
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return ", ".join([self.kind, *(f"{name}={value}" for name, value in self.options.items())])

    def on(self, threads: int) -> entrants.Search:
        return partial(self.index.search, k=K, threads=threads, **self.options)

    def microseconds_alone(self, queries: np.ndarray) -> float:
        return measure.microseconds(self.on(1), list(queries))


def ef_for(index: annpar.Index, queries: np.ndarray, microseconds: int) -> int:
    """About the ef at which one thread takes so long, to two digits."""
    ef = 10 * K
    powers = (1, 1, 0.5, 0.5)  # the last steps are short, in case the time jumps with ef
    for power, part in zip(powers, np.array_split(queries[:160], len(powers)), strict=True):
        taken = Case("graph", index, {"ef": ef}).microseconds_alone(part)
        ef = int(np.clip(ef * (microseconds / taken) ** power, K, max(len(index), K)))
    return int(float(f"{ef:.2g}"))


def cases_for(data: datasets.Dataset) -> list[Case]:
    graph = entrants.annpar_index(data)
    lists = annpar.IVFIndex(metric=data.metric)
    lists.add(data.vectors, progress=False)
    efs = [ef_for(graph, data.queries, microseconds) for microseconds in WALK_MICROSECONDS]
    return [
        *(Case("graph", graph, {"ef": ef}) for ef in efs),
        Case("graph", graph, {"ef": efs[2], "iqan": "paper"}),
        Case("graph", graph, {"recall": 0.99}),
        Case("graph", graph, {"recall": 0.999}),
        Case("IVF", lists, {"recall": 0.999}),
        Case("graph", graph, {"exact": True}),
    ]


def queries_for(cases: list[Case], queries: np.ndarray, pause: float) -> list[np.ndarray]:
    """Each case starts at another query, so that it finds no rows in the cache from the last."""
    chosen = []
    for place, case in enumerate(cases):
        own = np.roll(queries, -place * len(queries) // len(cases), axis=0)
        count = max(int(TURN_MICROSECONDS / case.microseconds_alone(own[:3])), 3)
        if pause:
            count = min(count, len(queries) // PAUSED_DIVISOR + 1)
        chosen.append(own[: WARM_UP_QUERIES + count])
    return chosen


def time_in_turns(cases: list[Case], queries: np.ndarray, pause: float) -> np.ndarray:
    """For each case and number of threads, the median over the rounds of the mean latency."""
    chosen = queries_for(cases, queries, pause)
    means = np.empty((measure.ROUNDS, len(cases), len(THREADS)))
    for this_round in means:
        time.sleep(entrants.HELPER_SECONDS)
        for column, threads in enumerate(THREADS):
            for row, (case, own) in enumerate(zip(cases, chosen, strict=True)):
                latencies = measure.each_latency(case.on(threads), list(own), pause)
                this_round[row, column] = statistics.mean(latencies[WARM_UP_QUERIES:])
    return np.asarray(np.median(means, axis=0))


def recall_on(data: datasets.Dataset, case: Case, threads: int) -> str:
    if case.options.get("exact"):
        return ""
    few = replace(data, queries=data.queries[:RECALL_QUERIES], truth=data.truth[:RECALL_QUERIES])
    search = case.on(threads)
    found = measure.search_all(few, lambda query: search(query).ids, K)
    return f"{measure.recall_of(few, found):.4f}"


def cells(latencies: np.ndarray) -> list[str]:
    alone, *shared = latencies
    return [f"{alone:.0f}", *(f"{each:.0f} ({alone / each:.1f})" for each in shared)]


def scale(data: datasets.Dataset) -> None:
    cases = cases_for(data)
    columns = [f"threads={THREADS[0]}", *map(str, THREADS[1:])]
    for manner, pause in (("back to back", 0), ("10 ms apart", PAUSE_SECONDS)):
        latencies = time_in_turns(cases, data.queries, pause)
        measure.print_table(
            [f"{data.name}, k={K}, {manner}, µs (speed-up)", *columns],
            ([case.name, *cells(row)] for case, row in zip(cases, latencies, strict=True)),
        )
    measure.print_table(
        [f"{data.name}, recall", *(f"threads={threads}" for threads in (1, entrants.CPUS))],
        ([case.name, *(recall_on(data, case, n) for n in (1, entrants.CPUS))] for case in cases),
    )


if __name__ == "__main__":
    measure.for_each_set(scale)
