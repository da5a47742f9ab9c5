"""What an index costs besides its searches: memory, the Python layer, and CPU when idle."""

import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import annpar
from annpar._native._ffi import ffi
from bench import datasets, entrants, measure

IDLE_SECONDS = 3


def call_microseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=20_000, repeat=measure.ROUNDS)) * 50


def python_layer(data: datasets.Dataset) -> tuple[float, float]:
    """A whole search of 10 vectors, and the C call in it with its buffers made beforehand."""
    index, query = annpar.Index(metric=data.metric), data.queries[0]
    index.add(data.vectors[:10])
    floats, ids = ffi.from_buffer("float[]", query), ffi.new("int64_t[]", 10)
    options = ffi.new("annpar_search_options *", {"k": 10, "threads": 1, "ef": 10})
    out = ids, ffi.new("float[]", 10), ffi.NULL
    arguments = index._handle.number, floats, len(query), options, 0, *out
    search = index._handle.library.c.annpar_search
    whole = call_microseconds(lambda: index.search(query, k=10, threads=1, ef=10))
    return whole, call_microseconds(lambda: search(*arguments))


def main(data: datasets.Dataset) -> None:
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = measure.megabytes()
    index = entrants.annpar_index(data)
    held, peak = measure.megabytes() - before, measure.megabytes("VmHWM") - before

    for query in data.queries:
        index.search(query, k=100, threads=32, ef=400)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    idle = time.process_time() - start

    whole, native = python_layer(data)
    rows = [
        ["memory after the build, MB", f"{held:.0f}"],
        ["peak during the build, the input aside, MB", f"{peak:.0f}"],
        [f"CPU in the {IDLE_SECONDS} s after parallel searches, ms", f"{idle * 1e3:.1f}"],
        ["a whole search of 10 vectors, microseconds", f"{whole:.2f}"],
        ["of which the Python layer", f"{whole - native:.2f}"],
    ]
    measure.print_table([f"{data.name}, {np.shape(data.vectors)}", ""], rows)


if __name__ == "__main__":
    measure.for_each_set(main, ["sift"])
