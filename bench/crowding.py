"""What threads=32 costs where it cannot help: short queries, two callers, busy or sleeping cores.

Each figure is the median latency with threads=32 over that with threads=1, at the same ef.
"""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

import annpar
from bench import datasets, entrants, measure

EFFORTS = (10, 40, 100, 200, 400, 2000)
SMALL_ROWS = 5000
PAUSE_SECONDS = 0.002  # long enough for the helpers to fall asleep


def ratio(index: annpar.Index, queries: np.ndarray, ef: int, callers: int, pause: float) -> str:
    def call(threads: int) -> np.ndarray:
        search = partial(index.search, k=10, threads=threads, ef=ef)
        return measure.each_latency(search, list(queries), pause)

    with ThreadPoolExecutor(callers) as pool:
        rounds = [
            [np.median(list(pool.map(call, [threads] * callers))) for threads in (32, 1)]
            for _ in range(measure.ROUNDS)
        ]
    return f"{statistics.median(many / one for many, one in rounds):.2f}"


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def crowd(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)

    def row(name: str, callers: int = 1, pause: float = 0, busy: int = 0) -> list[str]:
        queries = data.queries[: 60 if pause else 400]
        with busy_processes(busy):
            return [name, *(ratio(index, queries, ef, callers, pause) for ef in EFFORTS)]

    rows = [
        row("one caller"),
        row("two callers", callers=2),
        row("a pause before each query", pause=PAUSE_SECONDS),
        row("every core busy", busy=entrants.CPUS),
    ]
    measure.print_table([f"{data.name}, {len(index):,}", *(f"ef={ef}" for ef in EFFORTS)], rows)


def crowd_small_and_whole(data: datasets.Dataset) -> None:
    crowd(replace(data, vectors=data.vectors[:SMALL_ROWS]))
    crowd(data)


if __name__ == "__main__":
    measure.for_each_set(crowd_small_and_whole)
