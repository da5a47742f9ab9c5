"""Saving and loading, against reading the same file from the page cache into an array."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import annpar
from bench import datasets, entrants, measure


def judge(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "index.annpar"
        calls: dict[str, Callable[[], object]] = {
            "save": lambda: index.save(path),
            "np.fromfile": lambda: np.fromfile(path, np.uint8),
            "load": lambda: annpar.load(path),
            "load, mmap=True": lambda: annpar.load(path, mmap=True),
        }
        seconds: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(measure.ROUNDS):
            for name, call in calls.items():
                start = time.perf_counter()
                result = call()
                seconds[name].append(time.perf_counter() - start)
                del result
        header = [f"{data.name}, {path.stat().st_size / 1e6:.0f} MB", "seconds", "over reading"]
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    rows = ([name, f"{s:.2f}", f"{s / medians['np.fromfile']:.2f}"] for name, s in medians.items())
    measure.print_table(header, rows)


if __name__ == "__main__":
    measure.for_each_set(judge, ["sift"])
