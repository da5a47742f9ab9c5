"""What threads=32 costs where it cannot help: short queries, other callers, busy or sleeping cores.

Each figure is the mean latency with threads=32 over that with threads=1, at the same ef.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import annpar
from bench import datasets, entrants, measure

EFFORTS = (10, 100, 400, 2000)
SMALL_ROWS = 5000
QUERIES = 1000
PAUSED_DIVISOR = 300


@dataclass
class Crowd:
    name: str
    callers: int = 1
    busy_cores: int = 0
    pause: float = 0


CROWDS = (
    Crowd("one caller"),
    Crowd("two callers", callers=2),
    Crowd("a caller for each core", callers=entrants.CPUS),
    Crowd("half the cores busy", busy_cores=entrants.CPUS // 2),
    Crowd("every core busy", busy_cores=entrants.CPUS),
    Crowd("helpers asleep", pause=entrants.HELPER_SECONDS),
)


def ratios(index: annpar.Index, queries: np.ndarray, crowd: Crowd) -> np.ndarray:
    """For each of `EFFORTS`, the median over the rounds."""
    count = len(queries) // PAUSED_DIVISOR + 1 if crowd.pause else QUERIES
    starts = [caller * len(queries) // crowd.callers for caller in range(crowd.callers)]
    parts = [list(np.roll(queries, -start, axis=0)[:count]) for start in starts]

    def mean_latency(pool: ThreadPoolExecutor, threads: int, ef: int) -> float:
        search = partial(index.search, k=10, threads=threads, ef=ef)
        time_part = partial(measure.each_latency, search, pause=crowd.pause)
        return float(np.mean(list(pool.map(time_part, parts))))

    rounds = []
    with ThreadPoolExecutor(crowd.callers) as pool:
        for _ in range(measure.ROUNDS):
            time.sleep(entrants.HELPER_SECONDS)
            mean_latency(pool, 1, EFFORTS[0])  # the first queries after a sleep are slow
            alone = [mean_latency(pool, 1, ef) for ef in EFFORTS]
            shared = [mean_latency(pool, 32, ef) for ef in EFFORTS]
            rounds.append(np.divide(shared, alone))
    return np.asarray(np.median(rounds, axis=0))


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def crowd_index(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)

    def row(crowd: Crowd) -> list[str]:
        with busy_processes(crowd.busy_cores):
            return [crowd.name, *(f"{ratio:.2f}" for ratio in ratios(index, data.queries, crowd))]

    header = [f"{data.name}, {len(index):,}", *(f"ef={ef}" for ef in EFFORTS)]
    measure.print_table(header, map(row, CROWDS))


def crowd_small_and_whole(data: datasets.Dataset) -> None:
    if len(data.vectors) > SMALL_ROWS:
        crowd_index(replace(data, vectors=data.vectors[:SMALL_ROWS]))
    crowd_index(data)


if __name__ == "__main__":
    measure.for_each_set(crowd_small_and_whole)
