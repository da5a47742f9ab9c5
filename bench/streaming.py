"""Vectors from a real Kafka broker into an index that is being searched."""

import argparse
import multiprocessing
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from confluent_kafka import Producer

import annpar
import annpar.kafka
from bench import datasets, kafka_broker, measure

PARTITIONS = 4
SEARCHES_PER_SECOND = 500
_PROBED_EVERY = 20
_TICK = 0.001
_PATIENCE = 60


def _produce(config: dict[str, Any], topic: str, file: Path, rate: int, start: Any) -> None:
    """Row n is due n / rate after the start, and its id is ~n. The clock is the machine's."""
    vectors, producer = np.load(file), Producer(config)
    producer.list_topics(topic)
    start.value = time.monotonic() + 0.2
    for row, vector in enumerate(vectors):
        if (early := start.value + row / rate - time.monotonic()) > 0:
            time.sleep(max(early, _TICK))
            producer.poll(0)
        producer.produce(topic, vector.tobytes(), str(~row))
    producer.flush()


def _delays(index: Any, rows: int, rate: int, start: float) -> np.ndarray:
    """For some of the rows, the milliseconds from when each was due until the index had it."""
    delays = []
    for row in range(0, rows, _PROBED_EVERY):
        time.sleep(max(start + row / rate - time.monotonic(), 0))
        while ~row not in index:
            if time.monotonic() > start + row / rate + _PATIENCE:
                raise TimeoutError(f"row {row} has not arrived")
            time.sleep(2 * _TICK)
        delays.append(time.monotonic() - start - row / rate)
    return np.array(delays) * 1e3


def feed(
    broker: kafka_broker.Broker, name: str, index: Any, fed: Path, queries: np.ndarray, rate: int
) -> list[str]:
    vectors, done = np.load(fed), threading.Event()
    lags: list[int] = []
    searches: list[float] = []

    def search() -> None:
        while not done.is_set():
            some = queries[len(searches) % len(queries) :][:50]
            searches.extend(measure.each_latency(index.search, list(some), 1 / SEARCHES_PER_SECOND))

    def watch_lag() -> None:
        while not done.wait(len(vectors) / rate / 120):
            lags.append(consumer.lag())

    broker.create(name, PARTITIONS)
    spawn = multiprocessing.get_context("spawn")
    start = spawn.Value("d", 0)
    producer = spawn.Process(target=_produce, args=(broker.config, name, fed, rate, start))
    with annpar.kafka.consume(index, name, broker.config) as consumer:
        producer.start()
        while not start.value and producer.is_alive():
            time.sleep(_TICK)
        watchers = [threading.Thread(target=each, daemon=True) for each in (search, watch_lag)]
        for watcher in watchers:
            watcher.start()
        delays = _delays(index, len(vectors), rate, start.value)
        done.set()
        for watcher in watchers:
            watcher.join()
        producer.join()
        consumer.catch_up()
    np.testing.assert_array_equal(index.get(~np.arange(len(vectors))), vectors)
    return [
        name,
        ", ".join(f"{part.mean():.0f}" for part in np.array_split(lags, 4)),
        f"{max(lags)}",
        ", ".join(f"{delay:.0f}" for delay in np.percentile(delays, [50, 99, 100])),
        ", ".join(f"{micros:.0f}" for micros in np.percentile(searches, [50, 99])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="sift", help="a name or an HDF5 file")
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    data, rows = datasets.load(arguments.set), int(arguments.rate * arguments.seconds)
    if rows >= len(data.vectors):
        parser.error(f"{data.name} has fewer than {rows:,} vectors to send")
    print(f"{measure.machine()}\n\nEach index starts with {len(data.vectors) - rows:,} vectors\n")
    with tempfile.TemporaryDirectory() as folder, kafka_broker.running(Path(folder)) as broker:
        np.save(fed := Path(folder) / "fed.npy", data.vectors[-rows:])

        def row(name: str, kind: Any) -> list[str]:
            with kind(metric=data.metric) as index:
                index.add(data.vectors[:-rows], progress=False)
                return feed(broker, name, index, fed, data.queries, arguments.rate)

        header = "mean lag in each quarter", "most lag", "ms until searchable: p50, p99, most"
        measure.print_table(
            [data.name, *header, "search, µs: p50, p99"],
            map(row, ("ivf", "graph"), (annpar.IVFIndex, annpar.Index)),
        )


if __name__ == "__main__":
    main()
