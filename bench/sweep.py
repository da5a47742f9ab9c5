"""Times other values of the sizes that depend on the hardware, each in a process of its own."""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import annpar
from bench import datasets, entrants, ivf, libraries, measure, scaling

# The names are those of core/tuning.
WALK_SIZES = {
    "PATHS_DIVISOR": (2, 8),
    "USUAL_PATHS": (48, 192),
    "LEAST_PATHS": (8,),
    "OPENING_NODES": (4,),
    "WORKER_BEAM": (32,),
}
LAUNCH_SIZES = {
    "BLOCKS_PER_MULTIPROCESSOR": (8,),
    "TASKS_PER_MULTIPROCESSOR": (2, 32),
    "MOST_TASK_STEPS": (2, 32),
    "MOST_UNSEEDED": (200_000,),
}
WALK_QUERIES = 200
BATCH_SIZES = (1, 10, 100, 1000)
MOST_BATCHES = 100
K, PROBES = 10, 35

Times = dict[str, float]  # microseconds by case


def time_walks(file: Path, queries: np.ndarray, efs: list[int]) -> Times:
    index: Any = annpar.load(file)
    searches = [partial(index.search, k=scaling.K, threads=entrants.CPUS, ef=ef) for ef in efs]
    times = measure.in_turns(searches, queries[:WALK_QUERIES])
    return {f"ef={ef}": time for ef, time in zip(efs, times, strict=True)}


def time_batches(file: Path, queries: np.ndarray) -> Times:
    index: Any = annpar.load(file)
    search = partial(index.search, k=K, probes=PROBES)
    times: Times = {}
    for size in (size for size in BATCH_SIZES if size <= len(queries)):
        batches = queries[: len(queries) // size * size].reshape(-1, size, queries.shape[1])
        [times[f"{size:,} at once"]] = measure.in_turns([search], batches[:MOST_BATCHES])
    return times


def time_with(setting: dict[str, int], timer: Callable[[], Times]) -> Times:
    os.environ.update({f"ANNPAR_{name}": str(value) for name, value in setting.items()})
    libraries.use("sweeping")
    return timer()


def sweep(title: str, sizes: dict[str, tuple[int, ...]], timer: Callable[[], Times]) -> None:
    """The usual values come first and last, which shows the noise."""
    others = [{name: value} for name, values in sizes.items() for value in values]
    rows = []
    for setting in [{}, *others, {}]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times = process.submit(time_with, setting, timer).result()
        label = ", ".join(f"{name}={value}" for name, value in setting.items()) or "usual"
        rows.append([label, *(f"{time:.0f}" for time in times.values())])
    measure.print_table([title, *times], rows)


def sweep_walks(data: datasets.Dataset, file: Path) -> None:
    with entrants.annpar_index(data) as index:
        efs = [scaling.ef_for(index, data.queries, time) for time in scaling.WALK_MICROSECONDS[:3]]
        index.save(file)
    timer = partial(time_walks, file, data.queries, efs)
    sweep(f"{data.name}, µs on {entrants.CPUS} threads", WALK_SIZES, timer)


def sweep_launches(data: datasets.Dataset, file: Path) -> None:
    with ivf.annpar_ivf(data, "flat", device="cuda") as index:
        index.save(file)
    sweep(f"{data.name}, µs on the GPU", LAUNCH_SIZES, partial(time_batches, file, data.queries))


def main() -> None:
    sweeps = {"walks": sweep_walks, "launches": sweep_launches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=sweeps)
    parser.add_argument("set", nargs="?", default="warps", help="a name or an HDF5 file")
    parser.add_argument("--queries", type=int, default=datasets.QUERY_COUNT)
    options = parser.parse_args()
    libraries.build("sweeping")
    data = datasets.load(options.set)
    data.queries = data.queries[: options.queries]
    print(measure.machine())
    with tempfile.TemporaryDirectory() as folder:
        sweeps[options.part](data, Path(folder, "index"))


if __name__ == "__main__":
    main()
