"""The time of a build against hnswlib's, and what each of annpar's settings makes of a set."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import datasets, entrants, measure
from bench.peers import Hnswlib

SETTINGS: list[dict[str, str]] = [{}, {"graph": "nsg"}, {"dtype": "float16"}, {"dtype": "uint8"}]
CODES = ("8bit", "4bit", "1bit")
# A larger set takes too long to build with each.
MOST_FOR_CODES = 200_000


def _costs(build: Callable[[], Any]) -> tuple[Any, float, float]:
    memory, start = measure.megabytes(), time.perf_counter()
    index = build()
    return index, time.perf_counter() - start, measure.megabytes() - memory


def compare(data: datasets.Dataset) -> None:
    Hnswlib.prepare()
    baseline = _costs(Hnswlib(data, Path()).build)[1]
    whole = (data.vectors == data.vectors.astype(np.uint8)).all()
    settings = [each for each in SETTINGS if each.get("dtype") != ("float16" if whole else "uint8")]
    settings += [{"codes": codes} for codes in CODES if len(data.vectors) <= MOST_FOR_CODES]
    field, costs = [], []
    for each in settings:
        index, seconds, megabytes = _costs(lambda: entrants.annpar_index(data, **each))  # noqa: B023
        field.append(entrants.annpar_on(index, 1))
        field[-1].name = ", ".join(f'{name}="{value}"' for name, value in each.items()) or "default"
        costs.append(
            [
                index.stats()["codes"],
                f"{seconds:.1f}",
                f"{baseline / seconds:.1f}",
                f"{megabytes:.0f}",
            ]
        )
    timings = measure.at_equal_recall(data, field)
    print(f"{data.name}: hnswlib built in {baseline:.1f} s\n")
    measure.print_table(
        ["", "reads", "build, s", "times hnswlib", "MB", "search speed over the default"],
        (
            [name, *cost, measure.speed_up(row, timings["default"], spread=False)]
            for (name, row), cost in zip(timings.items(), costs, strict=True)
        ),
    )


if __name__ == "__main__":
    measure.for_each_set(compare)
