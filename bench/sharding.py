"""A ShardedIndex on two local Ray nodes, against indexes in one process."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import annpar
from bench import datasets, entrants, measure, ray_cluster

FAN_OUTS = (1, 2, 4, 8, 16)
_STORE_BYTES = 1_500_000_000


def _sharded(data: datasets.Dataset, shards: int, rows: int | None = None) -> Any:
    from annpar.ray import ShardedIndex

    index = ShardedIndex(data.vectors.shape[1], data.metric, shards=shards)
    index.add(data.vectors[:rows], progress=False)
    return index


def _recalls(data: datasets.Dataset) -> Iterator[list[str]]:
    for name, make in (
        ("one index", entrants.annpar_index),
        ("4 shards", lambda _: _sharded(data, 4)),
    ):
        with make(data) as index:
            stats, cells = index.stats(), []
            for k in (10, 100):
                recall = measure.recall_of(data, index.search(data.queries, k).ids)
                micros = measure.each_latency(partial(index.search, k=k), list(data.queries))
                cells.append(f"{recall:.4f}, {micros.mean():.0f}, {np.percentile(micros, 99):.0f}")
            nodes = len({shard["node"] for shard in stats.get("shards", [{"node": 0}])})
            yield [name, f"{nodes}", f"{stats['bytes'] / 1e6:.0f}", *cells]


def _throughputs(data: datasets.Dataset) -> Iterator[list[str]]:
    """One process searches the same two indexes for as many, on all CPUs, and does not merge."""
    from annpar._ray.searching import share_of

    with _sharded(data, 2) as index, tempfile.TemporaryDirectory() as folder:
        index.save(folder)
        local = [annpar.load(file) for file in Path(folder).glob("*/*.annpar")]
        for rows, k in ((1000, 10), (1000, 100), (100, 10), (100, 100)):
            batches = np.array_split(data.queries, max(len(data.queries) // rows, 1))
            searches = (
                lambda batch, k=k: [each.search(batch, share_of(k, 2)) for each in local],
                lambda batch, k=k: index.search(batch, k),
            )
            turns = range(4 * measure.ROUNDS)
            micros = np.array(
                [[measure.microseconds(each, batches) for each in searches] for _ in turns]
            )
            rates = len(batches[0]) * 1e6 / np.median(micros, axis=0)
            low, ratio, high = np.percentile(micros[:, 0] / micros[:, 1], [25, 50, 75])
            shown = (f"{rate:,.0f}" for rate in rates)
            yield [f"{len(batches[0]):,}, k={k}", *shown, f"{ratio:.2f} ({low:.2f} to {high:.2f})"]


def _fan_out(data: datasets.Dataset, shards: int) -> list[str]:
    """With next to nothing to search, the time is that of the calls and the merge."""
    with _sharded(data, shards, rows=30 * shards) as index:
        queries = list(data.queries)
        measure.each_latency(index.search, queries[:100])
        start = time.process_time()
        micros = measure.each_latency(index.search, queries)
        own = (time.process_time() - start) / len(queries) * 1e6
        status = Path(f"/proc/{index.stats()['shards'][0]['pid']}/status").read_text()
        kilobytes = int(status.partition("RssAnon:")[2].split()[0])
    return [f"{shards}", f"{micros.mean():.0f}", f"{own:.0f}", f"{kilobytes * 1024 / 1e6:.0f}"]


def judge(data: datasets.Dataset) -> None:
    header = "nodes", "MB", "k=10: recall, mean µs, p99", "k=100"
    measure.print_table([data.name, *header], _recalls(data))
    header = "queries in a batch", "a second, in one process", "on 2 shards", "ratio"
    measure.print_table(header, _throughputs(data))
    header = "shards", "µs for one query", "CPU µs of the caller", "an actor's own MB"
    fan_outs = [shards for shards in FAN_OUTS if 1000 * shards <= len(data.vectors)]
    measure.print_table(header, (_fan_out(data, shards) for shards in fan_outs))


if __name__ == "__main__":
    if not ray_cluster.is_isolated():
        for name in sys.argv[1:] or ["sift"]:
            datasets.load(name)  # while it can still be downloaded
        command = ray_cluster.isolated([sys.executable, "-m", "bench.sharding", *sys.argv[1:]])
        os.execvp(command[0], command)
    with ray_cluster.two_nodes(_STORE_BYTES):
        measure.for_each_set(judge, ["sift"])
