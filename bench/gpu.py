"""The GPU index: single searches, batches, exact search, memory, and wide vectors.

Each figure is printed as soon as it is known. A section that fails says so, and the rest go on.
"""

import argparse
import bisect
import ctypes
import dataclasses
import functools
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import annpar
from bench import datasets, entrants, gpu_peer, ivf, measure, sources
from bench.datasets import Dataset

TARGETS = (0.95, 0.99)
BATCH_SIZES = (10_000, 1000, 100, 10)
SINGLE_QUERIES = 2000
SMALL_INDEX_ROWS = 10_000
BYTES_IN_MB = 1e6
RELAXED_CAPTURE_MODE = 2  # which the emulated driver insists on


class Bench:
    """What the sections share: the settings, the data, and one index for each coding."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self._indexes: dict[str, annpar.IVFIndex] = {}

    @functools.cached_property
    def torch_device(self) -> str | None:
        return gpu_peer.torch_device(self.options.device)

    @functools.cached_property
    def data(self) -> Dataset:
        name, count = self.options.set, self.options.rows + self.options.queries
        start = time.perf_counter()
        if name == "warps":
            metric = "l2"
            rows = sources.warped_descriptors(datasets.CACHE, count).astype(np.float32)
        else:
            loaded = datasets.load(name)
            metric, rows = loaded.metric, loaded.vectors[:count]
        return self.hold_out(name, metric, rows, start)

    def hold_out(self, name: str, metric: str, rows: np.ndarray, start: float) -> Dataset:
        data = gpu_peer.with_truth(name, metric, rows, self.options.queries, self.torch_device)
        size, dim = data.vectors.shape
        print(f"{name}: {size:,} x {dim} and its truth took {time.perf_counter() - start:.1f} s")
        return data

    def index(self, codes: str) -> annpar.IVFIndex:
        if codes not in self._indexes:
            self._indexes[codes] = self.build(self.data, codes)
        return self._indexes[codes]

    def build(self, data: Dataset, codes: str) -> annpar.IVFIndex:
        gpu_peer.release_memory(self.torch_device)
        start = time.perf_counter()
        index = ivf.annpar_ivf(data, codes, device=self.options.device)
        seconds = time.perf_counter() - start
        print(f"{codes}: built in {seconds:.2f} s, with {index.stats()['lists']} lists")
        return index

    def close_indexes(self) -> None:
        while self._indexes:
            self._indexes.popitem()[1].close()

    def forms(self, queries: np.ndarray) -> dict[str, Any]:
        """The queries as numpy has them, and as a tensor if PyTorch has a GPU."""
        if self.torch_device in (None, "cpu"):
            return {"numpy": queries}
        import torch

        return {"numpy": queries, "tensor": torch.as_tensor(queries, device=self.torch_device)}

    def time_batches(
        self, label: str, data: Dataset, search: Callable[[Any], Any], queries: Any, size: int
    ) -> float:
        """Print and return the queries for each second, by the median call.

        Each call takes the next `size` queries. The recall is that of all that were searched.
        """
        batches = [queries[start : start + size] for start in range(0, len(queries), size)]
        batches = [batch for batch in batches if len(batch) == size]
        search(batches[-1])
        gpu_peer.wait(self.torch_device)
        seconds: list[float] = []
        found: list[Any] = []
        while sum(seconds) < self.options.seconds:
            start = time.perf_counter()
            ids = search(batches[len(seconds) % len(batches)])
            gpu_peer.wait(self.torch_device)
            seconds.append(time.perf_counter() - start)
            if len(found) < len(batches):
                found.append(ids)
        recall = recall_of(data, np.concatenate([on_host(ids) for ids in found]))
        median = statistics.median(seconds)
        print(
            f"{label}, {size:,} at once: {size / median:,.0f} queries/s, {median * 1e3:.3f} ms, "
            f"recall {recall:.4f} ({len(seconds)} calls)"
        )
        return size / median

    def time_brute_force(self, k: int, sizes: Sequence[int]) -> dict[int, float]:
        """PyTorch's queries for each second by the size of the batch, all on the device."""
        if self.torch_device is None:
            print("PyTorch is not installed")
            return {}
        data = self.data
        peer = gpu_peer.BruteForce(data.vectors, data.metric, self.torch_device, "float32")
        *_, queries = self.forms(data.queries).values()
        label = f"PyTorch on {self.torch_device}, k={k}"
        return {
            size: self.time_batches(
                label, data, lambda part: peer.search(part, k)[1], queries, size
            )
            for size in sizes
        }

    def time_index(
        self, data: Dataset, index: Any, name: str, k: int, effort: dict[str, Any], size: int
    ) -> list[float]:
        """The queries for each second, in each form of the queries."""
        rates = []
        for form, queries in self.forms(data.queries).items():
            label = f"{name}, k={k}, {describe(effort)}, from {form}"
            search = searcher(index, k, effort)
            rates.append(self.time_batches(label, data, search, queries, size))
        return rates

    def batch_sizes(self) -> list[int]:
        return sorted({min(size, self.options.queries) for size in BATCH_SIZES}, reverse=True)


def on_host(ids: Any) -> np.ndarray:
    if isinstance(ids, np.ndarray):
        return ids
    import torch

    return torch.from_dlpack(ids).cpu().numpy()


def recall_of(data: Dataset, found: np.ndarray) -> float:
    """The recall of the first queries, as many as there are rows."""
    return measure.recall_of(first_queries(data, len(found)), found)


def first_queries(data: Dataset, count: int) -> Dataset:
    return dataclasses.replace(data, queries=data.queries[:count], truth=data.truth[:count])


def searcher(index: Any, k: int, effort: dict[str, Any]) -> Callable[[Any], Any]:
    return lambda queries: index.search(queries, k, **effort).ids


def describe(effort: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in effort.items()) or "default"


def least_effort(data: Dataset, index: Any, k: int, setting: str, target: float) -> dict[str, Any]:
    """The least `probes` or `ef` with which a batch of all the queries reaches a recall."""

    @functools.cache
    def reaches(effort: int) -> bool:
        found = index.search(data.queries, k, **{setting: effort}).ids
        return recall_of(data, found) >= target

    short, enough = 0, 16
    while not reaches(enough):
        if enough >= measure.MAX_EFFORT:
            raise RuntimeError(f"{setting}={enough} does not reach a recall of {target}")
        short, enough = enough, 2 * enough
    return {setting: bisect.bisect_left(range(enough), True, short + 1, key=reaches)}


def efforts(data: Dataset, index: annpar.IVFIndex, k: int) -> list[dict[str, Any]]:
    """The least probes for each target, then the index's own choice for 0.95 and by default."""
    least = [least_effort(data, index, k, "probes", target) for target in TARGETS]
    return [*least, {"recall": 0.95}, {}]


def time_singly(label: str, data: Dataset, search: Callable[[Any], Any], queries: Any) -> None:
    rows = list(queries)
    found = np.stack([on_host(search(row)) for row in rows])
    latencies = measure.each_latency(search, rows)
    p50, p99 = np.percentile(latencies, [50, 99])
    print(
        f"{label}: mean {latencies.mean():.1f} µs, p50 {p50:.1f}, p99 {p99:.1f}, "
        f"recall {recall_of(data, found):.4f}"
    )


def single(bench: Bench) -> None:
    """One query after another."""
    data = first_queries(bench.data, SINGLE_QUERIES)
    for codes in bench.options.codes:
        index = bench.index(codes)
        for k in bench.options.k:
            chosen = efforts(data, index, k)
            for effort in chosen:
                label = f"{codes}, k={k}, {describe(effort)}"
                time_singly(label, data, searcher(index, k, effort), data.queries)
            tensor = bench.forms(data.queries).get("tensor")
            if tensor is not None:
                label = f"{codes}, k={k}, {describe(chosen[0])}, from tensor"
                time_singly(label, data, searcher(index, k, chosen[0]), tensor)


def print_ratio(rates: list[float], baseline: float | None, name: str) -> None:
    if baseline:
        print("   ", " and ".join(f"{rate / baseline:.2f}" for rate in rates), f"times {name}")


def batch(bench: Bench) -> None:
    """Batches of distinct queries. The smaller ones run only at the least probes for 0.95."""
    data, k, sizes = bench.data, bench.options.k[0], bench.batch_sizes()
    brute_force = bench.time_brute_force(k, sizes)
    for codes in bench.options.codes:
        index = bench.index(codes)
        least, *others = efforts(data, index, k)
        cases = [(least, size) for size in sizes] + [(effort, sizes[0]) for effort in others]
        for effort, size in cases:
            rates = bench.time_index(data, index, codes, k, effort, size)
            print_ratio(rates, brute_force.get(size), "PyTorch")


def exact(bench: Bench) -> None:
    """Batches with exact=True."""
    codes, k, sizes = bench.options.codes[0], bench.options.k[0], bench.batch_sizes()
    brute_force = bench.time_brute_force(k, sizes)
    for size in reversed(sizes):
        rates = bench.time_index(bench.data, bench.index(codes), codes, k, {"exact": True}, size)
        print_ratio(rates, brute_force.get(size), "PyTorch")


def free_device_bytes(device: str) -> int:
    """By the driver's count, which includes what annpar does not know that it holds."""
    driver = ctypes.CDLL("libcuda.so.1")
    ordinal, context = int(device.partition(":")[2] or 0), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    mode = ctypes.c_int(RELAXED_CAPTURE_MODE)
    results = [
        driver.cuInit(0),
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal),
        driver.cuCtxPushCurrent_v2(context),
        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)),
        driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)),
        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)),
        driver.cuCtxPopCurrent_v2(ctypes.byref(context)),
    ]
    if any(results):
        raise RuntimeError(f"the driver answered {results}")
    return free.value


def memory(bench: Bench) -> None:
    """The device memory of a small index, beyond the CUDA context."""
    data, device = bench.data, bench.options.device
    small = dataclasses.replace(data, vectors=data.vectors[:SMALL_INDEX_ROWS])
    for codes in bench.options.codes:
        before = free_device_bytes(device)
        with ivf.annpar_ivf(small, codes, device=device) as index:
            held = {"built": before - free_device_bytes(device)}
            index.search(data.queries[0])
            index.search(data.queries)
            held["searched"] = before - free_device_bytes(device)
        held["closed"] = before - free_device_bytes(device)
        figures = (f"{size / BYTES_IN_MB:.0f} MB once {when}" for when, size in held.items())
        print(f"{codes}, {len(small.vectors):,} vectors:", ", ".join(figures))


def wide(bench: Bench) -> None:
    """Batches of made-up embeddings at a recall of 0.99, against the graph on all cores."""
    options, k = bench.options, bench.options.k[0]
    bench.close_indexes()
    start = time.perf_counter()
    rows = sources.topics(options.wide_rows + options.queries, options.wide_dim)
    data = bench.hold_out("topics", "cosine", rows, start)
    sample = first_queries(data, SINGLE_QUERIES)

    best = {}
    for codes in options.codes:
        with bench.build(data, codes) as index:
            least = least_effort(sample, index, k, "probes", 0.99)
            best[codes] = bench.time_index(data, index, codes, k, least, options.queries)
            bench.time_index(data, index, codes, k, {}, options.queries)
    if options.no_graph:
        return

    start = time.perf_counter()
    with entrants.annpar_index(data) as graph:
        print(f"graph: built in {time.perf_counter() - start:.1f} s")
        rates = []
        for effort in (least_effort(sample, graph, k, "ef", 0.99), {}):
            label = f"graph on {entrants.CPUS} CPUs, k={k}, {describe(effort)}"
            search = searcher(graph, k, effort)
            rates.append(bench.time_batches(label, data, search, data.queries, options.queries))
    for codes in options.codes:
        print_ratio(best[codes], rates[0], f"the graph, with {codes}")


SECTIONS = {section.__name__: section for section in (memory, single, batch, exact, wide)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all but wide")
    add("--device", default="cuda")
    add("--set", default="warps", help="a name or an HDF5 file")
    add("--rows", type=int, default=1_000_000)
    add("--queries", type=int, default=10_000, help="how many rows are held out")
    add("--codes", nargs="+", choices=ivf.CODES, default=ivf.CODES)
    add("--k", nargs="+", type=int, default=[10, 100], help="batches take the first")
    add("--seconds", type=float, default=0.2, help="the least time for a figure on batches")
    add("--wide-rows", type=int, default=5_000_000)
    add("--wide-dim", type=int, default=768)
    add("--no-graph", action="store_true", help="spare wide the graph, whose build is long")
    options = parser.parse_args()
    unknown = set(options.sections) - set(SECTIONS)
    if unknown:
        parser.error(f"there is no section {unknown.pop()}")
    return options


def main() -> int:
    """Run the sections, and return how many failed."""
    options = parse_arguments()
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    print(f"{measure.machine()}; {options.device}")
    bench, failures = Bench(options), 0
    for name in options.sections or [name for name in SECTIONS if name != "wide"]:
        print(f"\n## {name}")
        start = time.perf_counter()
        try:
            SECTIONS[name](bench)
        except Exception:  # one section must not cost the others their figures
            failures += 1
            print(f"{name} failed:\n{traceback.format_exc()}")
        print(f"({name} took {time.perf_counter() - start:.1f} s)")
    return failures


if __name__ == "__main__":
    sys.exit(main())
