"""Search latency beside inserts. Both arrive at random times, whether or not the index keeps up."""

import argparse
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

import annpar
from bench import datasets, measure, serving
from bench.entrants import CPUS
from bench.libraries import UnavailableError

K, RECALL = 10, 0.95
GPU_CALLERS = 16
OVERLOAD_SECONDS = 0.5

# The mean, p50 and p99 in microseconds, by searches and inserts each second.
Latencies = dict[tuple[int, int], np.ndarray]


class Arrivals:
    """Calls at the times of a Poisson process. A latency counts from when the call was due."""

    def __init__(self, call: Callable[[int], object], rate: int, seconds: float, seed: int) -> None:
        offsets = np.random.default_rng(seed).uniform(0, seconds, int(rate * seconds))
        self._due = (time.perf_counter() + 0.02 + np.sort(offsets)).tolist()
        self._call, self._numbers = call, itertools.count()
        self.latencies = np.full(len(offsets), np.inf)

    def serve(self) -> None:
        while (number := next(self._numbers)) < len(self._due):
            due = self._due[number]
            if (wait := due - time.perf_counter()) > 0:
                time.sleep(wait)
            elif wait < -OVERLOAD_SECONDS:
                return
            self._call(number)
            self.latencies[number] = time.perf_counter() - due


def load_test(name: str, options: argparse.Namespace) -> tuple[Latencies, str]:
    """Run one server through every load, in turns, and keep the median of the rounds."""
    data = datasets.load(options.set)
    try:
        server = serving.SERVERS[name](data, options.device, options.codes)
    except UnavailableError as error:
        return {}, f"not run: {error}"
    timing = measure.least_effort(data, server.entrant, K, RECALL, 1)
    if timing is None:
        return {}, f"not run: it does not reach a recall of {RECALL}"
    search, queries = server.entrant.searcher(K, timing.effort), list(data.queries)
    random, ids = np.random.default_rng(0), itertools.count(len(data.vectors))
    callers = CPUS if options.device == "cpu" else GPU_CALLERS

    def run(searches: int, inserts: int, seed: int) -> np.ndarray:
        rows = random.choice(data.vectors, int(inserts * options.seconds))
        fresh = (rows * random.uniform(0.8, 1.2, rows.shape)).astype(np.float32)
        with annpar.Ingestor(server.index) as feed, ThreadPoolExecutor(callers + 1) as pool:
            asking = Arrivals(
                lambda i: search(queries[i % len(queries)]), searches, options.seconds, seed
            )
            putting = Arrivals(
                lambda i: feed.put(fresh[i], next(ids)), inserts, options.seconds, seed + 1
            )
            list(pool.map(Arrivals.serve, [putting, *[asking] * callers]))
            ended = time.perf_counter()
        latencies, backlog = asking.latencies * 1e6, time.perf_counter() - ended
        if np.isinf([*latencies, *putting.latencies]).any() or backlog > OVERLOAD_SECONDS:
            return np.full(3, np.inf)
        return np.array([latencies.mean(), *np.percentile(latencies, [50, 99])])

    loads = list(itertools.product(options.searches, options.inserts))
    rounds = [[run(*load, 2 * turn) for load in loads] for turn in range(options.rounds)]
    note = f"recall {timing.recall:.3f} with {timing.effort} probes"
    if isinstance(server.index, annpar.IVFIndex):
        some = np.arange(len(data.vectors) // 20)
        for part in range(5):  # replacing a quarter leaves most lists to be rearranged
            server.index.upsert(
                data.vectors[some + part * len(some)] * 1.01,
                some + part * len(some),
                progress=False,
            )
        stats = server.index.stats()
        note += f"; the slowest of {stats['rearrangements']} rearrangements took "
        note += f"{stats['slowest_rearrangement'] * 1e3:.2f} ms"
    return dict(zip(loads, np.median(rounds, axis=0), strict=True)), note


def report(results: dict[str, Latencies]) -> None:
    def ratio(a: float, b: float | None) -> str:
        return f"{a / b:.2f}" if b is not None and np.isfinite([a, b]).all() else ""

    def row(name: str, load: tuple[int, int]) -> list[object]:
        own, idle = results[name][load], results[name].get((load[0], 0), [None] * 3)
        times = [f"{each:.0f}" if np.isfinite(each) else "overloaded" for each in own]
        first = next(iter(results.values())).get(load, [None])
        return [name, *load, *times, ratio(own[2], idle[2]), ratio(own[0], first[0])]

    header = ["µs", "searches/s", "inserts/s", "mean", "p50", "p99", "p99 over no inserts"]
    rows = (row(name, load) for name, latencies in results.items() for load in latencies)
    measure.print_table([*header, f"mean over {next(iter(results))}"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="sift", help="a name or an HDF5 file")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--codes", default="flat", choices=["flat", "pq"])
    parser.add_argument("--servers", nargs="+", choices=serving.SERVERS)
    parser.add_argument("--searches", nargs="+", type=int, default=[1000, 2500, 5000, 10_000])
    parser.add_argument("--inserts", nargs="+", type=int, default=[0, 500, 2000])
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

    print(f"{measure.machine()}; {options.codes} on {options.device}\n")
    results, notes = {}, []
    for name in options.servers or (
        ["annpar", "harness"] if options.device == "cpu" else serving.SERVERS
    ):
        # Each has a process of its own, and so all of the GPU's memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                results[name], note = process.submit(load_test, name, options).result()
            except Exception as error:  # a peer must not cost the others their figures
                if name == "annpar":
                    raise
                results[name], note = {}, f"failed: {error!r}"
        notes.append(f"{name}: {note}")
    report(results)
    print(*notes, sep="\n")


if __name__ == "__main__":
    main()
